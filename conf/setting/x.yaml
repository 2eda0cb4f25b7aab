# @package _global_
# RegretNet's setting X: the same as 3x10
defaults:
  - override /domain: multi_item
domain:
  bidders: 3
  items: 10
