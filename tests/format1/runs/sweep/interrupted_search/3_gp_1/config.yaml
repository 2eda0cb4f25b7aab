seed: 1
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
  samples: null
  seed: 0
search:
  _target_: emdcli.search.sequential.gp.GaussianSearch
  budget: 3
  initial: 2
  common_draws: true
  reading: value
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
  command: emd run -m domain=fpa search=random,gp seed=0,1 search.budget=3 search.initial=2 measure.samples=200
    workers=1 out=sweep/interrupted_search
  title: null
  pictures: []
  published: {}
  choices:
    domain: fpa
    equilibrium: cce
    values: uniform
    search: gp
    certifier: pac
  given:
  - domain
  - search
  - seed
  - search.budget
  - search.initial
  - measure.samples
  - workers
  working_folder: /WORKING_DIRECTORY
  inputs: {}
device: auto
threads: 1
