# Correlated equilibria
_target_: emdcli.games.equilibria.correlated.CorrelatedEquilibrium
case: worst # worst or best
tolerance: 0.0 # the maximum gain, in the utilities' unit, that causes no deviation
