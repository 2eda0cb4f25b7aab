# Learn an affine maximiser: exactly truthful, for any number of bidders
defaults:
  - override /certifier@_global_.certifier: audit
_target_: emdcli.learning.truthful.ama.AmaSearch
variant: lottery # lottery, deterministic, symmetric (in the bidders) or vvca
entries: null # lotteries on the menu; null chooses from 32 to 256 by the setting's size
restarts: 2 # trained as one batch; the best is kept
steps: 4000
learning_rate: 0.01
