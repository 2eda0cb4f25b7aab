# @package _global_
# RegretNet's setting XI: the same as 5x10
defaults:
  - override /domain: multi_item
domain:
  bidders: 5
  items: 10
