seed: 0
workers: 1
threads: 1
device: auto
label: null
certifier:
  _target_: emdcli.certify.gradient.Gradient
  samples: 2
  revenue_samples: 200
  seed: 0
  profiles: null
  delta: 0.05
  steps: 5
  rate: 0.02
search:
  _target_: emdcli.search.regretnet.RegretNetSearch
  regret_budget: null
  steps: 6
  learning_rate: null
  hidden:
  - 4
  model:
    _target_: null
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
domain:
  _target_: emdcli.domains.multi_item.MultiItem
  bidders: 2
  items: 3
  demand: additive
  k: null
origin:
  command: emd run setting=2x3 values=csv values.path=values.csv search=regretnet search.steps=6 'search.hidden=[4]'
    certifier=gradient certifier.samples=2 certifier.revenue_samples=200 certifier.steps=5 workers=1 out=regretnet/interrupted_certification
  title: null
  pictures: []
  published: {}
  choices:
    setting: 2x3
    domain: multi_item
    values: csv
    search: regretnet
    certifier: gradient
  given:
  - setting
  - values
  - values.path
  - search
  - search.steps
  - search.hidden
  - certifier
  - certifier.samples
  - certifier.revenue_samples
  - certifier.steps
  - workers
  working_folder: /WORKING_DIRECTORY
  inputs:
    values.path: 04c39df1d297e9dbbc749196ed4eb3caa07a2f86ac3951228d76a3220d9450a7
trials: 1
