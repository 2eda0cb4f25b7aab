seed: 0
trials: 2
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
  theta:
  - 1.0
  - 1.0
certifier:
  _target_: emdcli.certify.pac.Pac
  samples: null
  seed: 0
search:
  _target_: emdcli.search.fixed.Fixed
  theta:
  - 1.5
  - 1.5
values:
  _target_: emdcli.core.values.discrete.Discrete
  support:
  - 1.0
  - 2.0
  probabilities: null
  cap: null
  bundle: 0.0
equilibrium:
  _target_: emdcli.games.equilibria.nash.Nash
  case: worst
  tolerance: 0.0
domain:
  _target_: emdcli.domains.multi_item.MultiItem
  bidders: 2
  items: 2
  demand: additive
  k: null
origin:
  command: emd run domain=multi_item values=discrete equilibrium=nash search=fixed 'search.theta=[1.5,1.5]' trials=2
    'baseline.theta=[1.0,1.0]' measure.samples=200 workers=1 out=fixed/interrupted_certification
  title: null
  pictures: []
  published: {}
  choices:
    domain: multi_item
    equilibrium: nash
    values: discrete
    search: fixed
    certifier: pac
  given:
  - domain
  - values
  - equilibrium
  - search
  - search.theta
  - trials
  - baseline.theta
  - measure.samples
  - workers
  working_folder: /WORKING_DIRECTORY
  inputs: {}
device: auto
threads: 1
