# Coarse correlated equilibria: the limits of no-regret learning
_target_: emdcli.games.equilibria.correlated.CoarseCorrelatedEquilibrium
case: worst # worst or best
tolerance: 0.0 # the maximum gain, in the utilities' unit, that causes no deviation
