# An auction of several items to several bidders; for a parameter search, θ is the items' reserves
defaults:
  - override /search@_global_.search: truthful
  - override /values@_global_.values: uniform
_target_: emdcli.domains.multi_item.MultiItem
bidders: 2
items: 2
demand: additive # additive, unit, at_most, exactly or combinatorial
k: null # items per bidder, for at_most and exactly; null is 1
objective: revenue # revenue or welfare
welfare_weight: 0.0 # maximise revenue plus this multiple of welfare
