# Your own simulator: any program that reads and writes JSON lines
defaults:
  - override /search@_global_.search: adaptive
  - override /equilibrium@_global_.equilibrium: cce
_target_: emdcli.domains.external.command.SubprocessSimulator
command: ??? # the program and its arguments; no shell is used
folder_path: . # where it runs
parameters: ??? # by name: [low, high], {integers: [low, high]} or {choices: [a, b]}
strategies: null # a list of names, or one list per player
players: null # needed if all share one list
roles: null # in place of strategies, players and symmetric: {NAME: {players: N, strategies: [a, b]}, ...}
objective: revenue # what reports call the objective
symmetric: false # true if the players are interchangeable
objective_range: null # [low, high] for one game. Without both ranges, results carry no guarantee
utility_range: null
noise_scale: null # a sub-Gaussian scale, in place of ranges
metric_ranges: null # further metrics, each with its range, such as {fill_rate: [0, 1]}
copies: null # how many run at once; null is one per worker
batch: 1024 # the most draws in one request
timeout: 60.0 # seconds to wait for one answer
