# Measure one given design
defaults:
  - override /certifier@_global_.certifier: pac
_target_: emdcli.search.grid.fixed.FixedDesign
theta: ??? # a list with one entry per parameter, or {name: value, ...}
