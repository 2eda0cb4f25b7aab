# @package _global_
# Three additive bidders, ten items, U[0, 1]
defaults:
  - override /domain: multi_item
domain:
  bidders: 3
  items: 10
