# @package _global_
# One unit-demand bidder, two items, U[0, 1]
defaults:
  - override /domain: multi_item
domain:
  bidders: 1
  items: 2
  demand: unit
