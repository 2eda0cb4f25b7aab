# Your games already played: a table with one per row, a Gambit .nfg or an EGTA .json
defaults:
  - override /search@_global_.search: exhaustive
  - override /equilibrium@_global_.equilibrium: cce
_target_: emdcli.domains.external.table.TabularGame
path: ???
decimal_mark: null # point or comma; null infers it from each column
held_out: 0.5 # the share of each profile's rows kept for the certifier
objective: revenue # the column to maximise; for a game file it is welfare
symmetric: false # true if the players are interchangeable
roles: null # or interchangeable within roles, in column order: {NAME: {players: N}, ...}
objective_range: null # [low, high] for one game. Without both ranges, results carry no guarantee
utility_range: null
noise_scale: null # a sub-Gaussian scale, in place of ranges
metric_ranges: null # further columns, each with its range, such as {fill_rate: [0, 1]}
