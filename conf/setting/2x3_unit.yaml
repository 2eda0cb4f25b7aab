# @package _global_
# Two unit-demand bidders, three items, U[0, 1]
defaults:
  - override /domain: multi_item
domain:
  bidders: 2
  items: 3
  demand: unit
