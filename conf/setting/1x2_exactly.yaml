# @package _global_
# One bidder who gets exactly one of two items, U[0, 1] (Kash and Frongillo)
defaults:
  - override /domain: multi_item
domain:
  bidders: 1
  items: 2
  demand: exactly
