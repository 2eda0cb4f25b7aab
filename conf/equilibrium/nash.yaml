# Pure Nash equilibria
_target_: emdcli.games.equilibria.nash.PureNash
case: worst # worst or best
tolerance: 0.0 # a gain, in the utilities' unit, too small to move a player
