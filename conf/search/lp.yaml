# The linear program of automated mechanism design: optimal for discrete values, binned for others
defaults:
  - override /certifier@_global_.certifier: audit
_target_: emdcli.learning.lp.solver.LpMechanismSolver
bins: 5 # equiprobable bins per value; discrete values are used as they are
rounding: down # a bin is represented by its lowest value (down, which preserves IR) or its median (middle)
