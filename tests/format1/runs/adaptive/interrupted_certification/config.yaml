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
  _target_: emdcli.search.sequential.adaptive.AdaptiveSearch
  budget: 5
  initial: 2
  common_draws: true
values:
  _target_: emdcli.core.values.csv.source.Csv
  path: /WORKING_DIRECTORY/bids.csv
  kind: first_price_bids
  held_out: 0.5
  value_column: value
  auction_column: auction
  bidder_column: bidder
  bid_column: bid
  reserve: null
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
  command: emd run domain=fpa values=csv values.path=bids.csv values.kind=first_price_bids search=adaptive search.budget=5
    search.initial=2 measure.samples=200 workers=1 out=adaptive/interrupted_certification
  title: null
  pictures: []
  published: {}
  choices:
    domain: fpa
    equilibrium: cce
    values: csv
    search: adaptive
    certifier: pac
  given:
  - domain
  - values
  - values.path
  - values.kind
  - search
  - search.budget
  - search.initial
  - measure.samples
  - workers
  working_folder: /WORKING_DIRECTORY
  inputs:
    values.path: 47c7bb4f15ddca5d8e4f60fe5a10e5bb42feb9399ca2d4dc022b834cb6c0556f
device: auto
threads: 1
