# Learn the reserves of VCG: exactly truthful, for unit, at-most-k and exactly-k demand at any size
defaults:
  - override /certifier@_global_.certifier: audit
_target_: emdcli.learning.truthful.assignment.AssignmentSearch
steps: 600
learning_rate: 0.03 # for a reserve, in standard deviations of the values
