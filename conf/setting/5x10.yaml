# @package _global_
# Five additive bidders, ten items, U[0, 1]
defaults:
  - override /domain: multi_item
domain:
  bidders: 5
  items: 10
