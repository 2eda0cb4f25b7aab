# An ad exchange that sells users to campaigns; θ is a reserve per segment of users
defaults:
  - override /search@_global_.search: gp_m
  - override /equilibrium@_global_.equilibrium: scc
_target_: emdcli.domains.adx.domain.AdExchange
users: 500
agents: 4
attributes: [[male, female], [young, old], [high, low]] # gender, age, income; a segment has one value of each
shares: [517, 1836, 808, 1795, 256, 1980, 407, 2401] # by segment, the last attribute changing fastest; any scale
strategies: [we, wf] # any of we, wf, we_supply, truthful and shade
shade: 0.8 # the share of its value that `shade` bids
objective: revenue # revenue or welfare
