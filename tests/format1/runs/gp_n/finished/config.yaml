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
  reading: noisy
equilibrium:
  _target_: emdcli.games.equilibria.alpharank.AlphaRank
  case: worst
  alpha: null
  population: 50
domain:
  _target_: emdcli.domains.command.Command
  command: python3 shading_program.py
  folder_path: /WORKING_DIRECTORY
  parameters:
    reserve:
    - 0.0
    - 1.0
  strategies:
  - timid
  - bold
  players: 2
  objective: revenue
  symmetric: true
  objective_range:
  - 0
  - 1
  utility_range:
  - 0
  - 1
  noise_scale: null
  copies: null
  batch: 1024
  timeout: 60.0
origin:
  command: emd run --config-dir conf domain=shading equilibrium=alpharank search=gp_n search.budget=5 search.initial=2
    measure.samples=200 certifier.samples=3000 workers=1 out=gp_n/finished
  title: null
  pictures: []
  published: {}
  choices:
    domain: shading
    equilibrium: alpharank
    search: gp_n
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
