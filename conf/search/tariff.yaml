# Learn a tariff affine maximiser: exactly truthful, for additive bidders at any size
defaults:
  - override /certifier@_global_.certifier: audit
_target_: emdcli.learning.truthful.tariff.TariffSearch
tariff_count: null # K; null chooses it on validation profiles, then splits regimes to refine them
max_regimes: null # an auction's cost is proportional to its regimes; null chooses by the setting's size
rounds: 10 # of pruning, splitting and training the regimes
steps: 200 # gradient steps per round
