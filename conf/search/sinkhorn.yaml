# Train a network that allocates by optimal transport, for unit, at-most-k and exactly-k demand
defaults:
  - override /certifier@_global_.certifier: audit
_target_: emdcli.learning.regret.sinkhorn.SinkhornSearch
regret_budget: null # mean regret per bidder, in the values' unit; null is 0.001 of the width of their range
steps: null # null chooses by the setting's size and the budget
learning_rate: null
hidden: null # layer widths, such as [32, 32, 32]; null chooses by the setting's size
temperature: 0.05 # of the last iterations; like their number, it is part of the mechanism
iterations: 6
