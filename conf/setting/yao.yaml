# @package _global_
# Two additive bidders, two items, each value 1 or 2 with equal probability (Yao)
defaults:
  - override /domain: multi_item
  - override /values: discrete
domain:
  bidders: 2
  items: 2
values:
  support: [1.0, 2.0]
