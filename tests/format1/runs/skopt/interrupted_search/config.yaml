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
  samples: 20000
  seed: 0
search:
  _target_: emdcli.search.sequential.stock.StockSearch
  budget: 5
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
  command: emd run --config-dir conf experiment=density domain=fpa search=skopt search.budget=5 search.initial=2
    measure.samples=200 certifier.samples=20000 workers=1 out=skopt/interrupted_search
  title: Interval density
  pictures:
  - density
  published: {}
  choices:
    experiment: density
    domain: fpa
    equilibrium: cce
    values: uniform
    search: skopt
    certifier: pac
  given:
  - domain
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
