# Your own simulator: a Python class, named by domain._target_
defaults:
  - override /search@_global_.search: adaptive
  - override /equilibrium@_global_.equilibrium: cce
_target_: ??? # such as my_game.Market; any other domain.* key goes to its constructor
