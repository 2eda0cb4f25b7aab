# @package _global_
# RegretNet's setting VII: two combinatorial bidders, two items U[1, 2], bundle term U[-1, 1]
defaults:
  - override /domain: multi_item
domain:
  bidders: 2
  items: 2
  demand: combinatorial
values:
  low: 1.0
  high: 2.0
  bundle: 1.0
