# The example program, shading_program.py
defaults: [command, _self_]
command: python3 shading_program.py
parameters:
  reserve: [0.0, 1.0]
strategies: [timid, bold]
players: 2
symmetric: true
objective_range: [0, 1]
utility_range: [0, 1]
