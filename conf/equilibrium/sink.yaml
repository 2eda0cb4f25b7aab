# Sink equilibria: the recurrent classes of better-response dynamics
_target_: emdcli.games.equilibria.sink.SinkEquilibrium
case: worst # worst or best
tolerance: 0.0 # the maximum loss, in the utilities' unit, at which a player may still deviate
