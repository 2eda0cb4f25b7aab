seed: 0
trials: 1
workers: null
label: null
measure:
  epsilon: 0.02
  delta: 0.1
  bound: betting
  samples: null
limits:
  simulations: null
  seconds: null
baseline:
  theta: null
certifier:
  _target_: emdcli.certify.pac.Pac
  samples: null
  seed: 0
search:
  _target_: emdcli.search.sequential.gp.GaussianSearch
  budget: 4
  initial: 3
  common_draws: true
  reading: mean
values:
  _target_: emdcli.core.values.uniform.Uniform
  low: 0.0
  high: 1.0
  cap: null
  bundle: 0.0
equilibrium:
  _target_: emdcli.games.equilibria.correlated.Cce
  case: worst
  tolerance: 0.0
domain:
  _target_: emdcli.domains.fpa.FirstPrice
  bidders: 2
  objective: revenue
  max_reserve: null
origin:
  command: emd run domain=fpa search=gp_m search.budget=4 search.initial=3 out=parameters
  title: null
  pictures: []
  published: {}
  choices:
    domain: fpa
    equilibrium: cce
    values: uniform
    search: gp_m
    certifier: pac
  given:
  - domain
  - search
  - search.budget
  - search.initial
  working_folder: .
  inputs: {}
device: auto
threads: 1
