# @package _global_
# One additive bidder, ten items, U[0, 1]
defaults:
  - override /domain: multi_item
domain:
  bidders: 1
  items: 10
