seed: 0
trials: 1
workers: 1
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
  _target_: emdcli.search.exhaustive.Exhaustive
  grid: null
  adaptive: false
  stop_early: false
equilibrium:
  _target_: emdcli.games.equilibria.correlated.Cce
  case: worst
  tolerance: 0.0
domain:
  _target_: emdcli.domains.table.Table
  path: /WORKING_DIRECTORY/games.csv
  held_out: 0.5
  objective: revenue
  symmetric: true
  objective_range:
  - 0
  - 1
  utility_range:
  - 0
  - 1
  noise_scale: null
origin:
  command: emd run domain=table domain.path=games.csv 'domain.objective_range=[0,1]' 'domain.utility_range=[0,1]'
    domain.symmetric=true search=exhaustive search.adaptive=false workers=1 out=table/interrupted_search
  title: null
  pictures: []
  published: {}
  choices:
    domain: table
    equilibrium: cce
    search: exhaustive
    certifier: pac
  given:
  - domain
  - domain.path
  - domain.objective_range
  - domain.utility_range
  - domain.symmetric
  - search
  - search.adaptive
  - workers
  working_folder: /WORKING_DIRECTORY
  inputs:
    domain.path: 959b942c48812d4b03a52ee78f3a1e13514a600721aefa43220a41231dc921be
device: auto
threads: 1
