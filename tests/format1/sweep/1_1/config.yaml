seed: 1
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
  _target_: emdcli.search.sequential.base.RandomSearch
  budget: 2
  initial: 2
  common_draws: true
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
  command: emd run -m search=random search.budget=2 search.initial=2 seed=0,1 out=sweep
  title: null
  pictures: []
  published: {}
  choices:
    domain: fpa
    equilibrium: cce
    values: uniform
    search: random
    certifier: pac
  given:
  - search
  - search.budget
  - search.initial
  - seed
  working_folder: .
  inputs: {}
device: auto
threads: 1
