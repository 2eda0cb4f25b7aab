# @package _global_
# One unit-demand bidder, two items, U[2, 3] (Pavlov)
defaults:
  - override /domain: multi_item
domain:
  bidders: 1
  items: 2
  demand: unit
values:
  low: 2.0
  high: 3.0
