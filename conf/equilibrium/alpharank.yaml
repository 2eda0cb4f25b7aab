# The mean under the α-Rank distribution: long-run play among evolving populations
_target_: emdcli.games.equilibria.alpharank.AlphaRank
case: worst # there is one distribution, so worst and best agree
alpha: null # selection strength per unit of utility; null is the limit of large α
population: 50
