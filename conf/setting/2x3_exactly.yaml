# @package _global_
# Two bidders who each get exactly one of three items, U[0, 1]
defaults:
  - override /domain: multi_item
domain:
  bidders: 2
  items: 3
  demand: exactly
