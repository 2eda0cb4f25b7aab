# @package _global_
# One additive bidder, two items, U[4, 16] and U[4, 7]
defaults:
  - override /domain: multi_item
domain:
  bidders: 1
  items: 2
values:
  low: 4.0
  high: [16.0, 7.0]
