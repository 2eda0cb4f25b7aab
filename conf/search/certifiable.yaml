# Train a ReLU and sparsemax network (Curry et al. 2020), and prove its regret
defaults:
  - override /certifier@_global_.certifier: bnb
_target_: emdcli.learning.regret.certifiable.CertifiableSearch
regret_budget: null # mean regret per bidder, in the values' unit; null is 0.001 of the width of their range
steps: null # null chooses by the setting's size and the budget
learning_rate: null
payment: fraction # fraction (of the bid's value, which ensures IR) or linear (which may violate it)
hidden: [64, 64]
ir_penalty: 20.0 # for linear payments: the weight of the IR violation
distill: 0.0 # for linear payments: the weight of the distance to a fraction network trained first; try 1
stability: 0.0 # the weight of the ReLU stability regulariser; the published value is 0.0025
