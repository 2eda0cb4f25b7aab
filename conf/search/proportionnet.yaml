# RegretNet that treats similar items (users) alike (ProportionNet)
defaults:
  - regretnet
  - _self_
_target_: emdcli.learning.regret.proportionnet.ProportionNetSearch
distance: 0.0 # how far two items' allocations may differ within a category; with features, the minimum distance
distance_path: null # or a CSV of distances, items by items
features_path: null # or a CSV with a row per item, whose features set the distances
features: null # its columns to compare: a list, or one list per category
categories: null # a category number for each bidder; null puts all in one
