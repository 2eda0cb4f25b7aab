# @package _global_
# RegretNet's setting VI: the same as 2x2
defaults:
  - override /domain: multi_item
domain:
  bidders: 2
  items: 2
