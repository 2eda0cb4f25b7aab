seed: 0
trials: 1
workers: 1
label: null
measure:
  epsilon: 0.02
  delta: 0.1
  bound: betting
  samples: 4000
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
  _target_: emdcli.search.exhaustive.Exhaustive
  grid: 5
  adaptive: true
  stop_early: false
values:
  _target_: emdcli.core.values.scipy.Scipy
  name: beta
  shapes:
  - 2
  - 3
  loc: 0.0
  scale: 1.0
  cap: null
  bundle: 0.0
equilibrium:
  _target_: emdcli.games.equilibria.correlated.Ce
  case: worst
  tolerance: 0.0
domain:
  _target_: emdcli.domains.fpa.FirstPrice
  bidders: 2
  objective: revenue
  max_reserve: null
origin:
  command: emd run domain=fpa values=scipy values.name=beta 'values.shapes=[2,3]' equilibrium=ce search=exhaustive
    search.grid=5 measure.samples=4000 certifier.samples=20000 workers=1 out=exhaustive/interrupted_search
  title: null
  pictures: []
  published: {}
  choices:
    domain: fpa
    equilibrium: ce
    values: scipy
    search: exhaustive
    certifier: pac
  given:
  - domain
  - values
  - values.name
  - values.shapes
  - equilibrium
  - search
  - search.grid
  - measure.samples
  - certifier.samples
  - workers
  working_folder: /WORKING_DIRECTORY
  inputs: {}
device: auto
threads: 1
