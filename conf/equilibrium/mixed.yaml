# Mixed Nash equilibria; in a symmetric game, the symmetric ones
_target_: emdcli.games.equilibria.mixed.MixedNash
case: worst # worst or best
tolerance: 0.0 # the maximum gain, in the utilities' unit, that causes no deviation
