# Strongly connected components (UAI 2019): every profile counts, whatever the incentives
_target_: emdcli.games.equilibria.scc.SccConcept
case: worst # worst or best
