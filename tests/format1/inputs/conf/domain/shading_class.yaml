# The example class, shading_game.py
defaults: [custom, _self_]
_target_: shading_game.ShadingGame
players: 2
