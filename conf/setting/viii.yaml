# @package _global_
# RegretNet's setting VIII: as VII, but the second bidder's items are U[1, 5]
defaults:
  - override /domain: multi_item
domain:
  bidders: 2
  items: 2
  demand: combinatorial
values:
  low: 1.0
  high: [[2.0, 2.0], [5.0, 5.0]]
  bundle: 1.0
