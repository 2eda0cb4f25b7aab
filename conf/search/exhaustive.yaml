# Every design on a grid, with a guarantee for the one chosen
defaults:
  - override /certifier@_global_.certifier: pac
_target_: emdcli.search.grid.exhaustive.ExhaustiveSearch
grid: null # points per axis; null is the largest count, up to 101, that gives at most 256 designs
adaptive: true # stop simulating a design or profile once it is eliminated
stop_early: false # also stop each design once it is known to ε: the same guarantee, cheaper, but a less accurate selection
