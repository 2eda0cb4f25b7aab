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
  samples: null
  seed: 0
search:
  _target_: emdcli.search.sequential.gp.GaussianSearch
  budget: 5
  initial: 2
  common_draws: true
  reading: value
values:
  _target_: emdcli.core.values.csv.source.Csv
  path: /WORKING_DIRECTORY/values.csv
  kind: null
  held_out: 0.5
  value_column: value
  auction_column: auction
  bidder_column: bidder
  bid_column: bid
  reserve: null
  cap: null
  bundle: 0.0
equilibrium:
  _target_: emdcli.games.equilibria.mixed.Mixed
  case: worst
  tolerance: 0.0
domain:
  _target_: emdcli.domains.fpa.FirstPrice
  bidders: 2
  objective: revenue
  max_reserve: null
origin:
  command: emd run domain=fpa values=csv values.path=values.csv equilibrium=mixed search=gp search.budget=5 search.initial=2
    measure.samples=200 workers=1 out=gp/finished
  title: null
  pictures: []
  published: {}
  choices:
    domain: fpa
    equilibrium: mixed
    values: csv
    search: gp
    certifier: pac
  given:
  - domain
  - values
  - values.path
  - equilibrium
  - search
  - search.budget
  - search.initial
  - measure.samples
  - workers
  working_folder: /WORKING_DIRECTORY
  inputs:
    values.path: 04c39df1d297e9dbbc749196ed4eb3caa07a2f86ac3951228d76a3220d9450a7
device: auto
threads: 1
