# @package _global_
# One additive bidder, two items, U[0, 1] (Manelli and Vincent)
defaults:
  - override /domain: multi_item
domain:
  bidders: 1
  items: 2
