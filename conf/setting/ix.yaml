# @package _global_
# RegretNet's setting IX: the same as 1x10
defaults:
  - override /domain: multi_item
domain:
  bidders: 1
  items: 10
