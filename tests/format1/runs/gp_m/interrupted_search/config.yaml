seed: 0
trials: 1
workers: 1
label: null
measure:
  epsilon: 0.02
  delta: 0.1
  bound: betting
  samples: 200
limits:
  simulations: null
  seconds: null
baseline:
  theta: null
certifier:
  _target_: emdcli.certify.pac.Pac
  samples: 3000
  seed: 0
search:
  _target_: emdcli.search.sequential.gp.GaussianSearch
  budget: 5
  initial: 2
  common_draws: true
  reading: mean
equilibrium:
  _target_: emdcli.games.equilibria.sink.Sink
  case: worst
  tolerance: 0.0
domain:
  _target_: shading_game.ShadingGame
  players: 2
origin:
  command: emd run --config-dir conf domain=shading_class equilibrium=sink search=gp_m search.budget=5 search.initial=2
    measure.samples=200 certifier.samples=3000 workers=1 out=gp_m/interrupted_search
  title: null
  pictures: []
  published: {}
  choices:
    domain: shading_class
    equilibrium: sink
    search: gp_m
    certifier: pac
  given:
  - domain
  - equilibrium
  - search
  - search.budget
  - search.initial
  - measure.samples
  - certifier.samples
  - workers
  working_folder: /WORKING_DIRECTORY
  inputs: {}
device: auto
threads: 1
