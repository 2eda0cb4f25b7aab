seed: 0
workers: 1
threads: 1
device: auto
label: null
certifier:
  _target_: emdcli.certify.bnb.BranchAndBound
  samples: 2
  revenue_samples: 200
  seed: 0
  profiles: null
  delta: 0.05
  gap: null
  seconds: 60.0
  boxes: 2000000
search:
  _target_: emdcli.search.certifiable.CertifiableSearch
  regret_budget: null
  steps: 6
  learning_rate: null
  payment: linear
  hidden:
  - 4
  ir_penalty: 20.0
  distill: 1
  stability: 0.0
values:
  _target_: emdcli.core.values.uniform.Uniform
  low: 0.0
  high: 1.0
  cap: null
  bundle: 0.0
domain:
  _target_: emdcli.domains.multi_item.MultiItem
  bidders: 2
  items: 1
  demand: additive
  k: null
origin:
  command: emd run domain=multi_item domain.items=1 search=certifiable search.payment=linear search.distill=1 search.steps=6
    'search.hidden=[4]' certifier=bnb certifier.samples=2 certifier.revenue_samples=200 workers=1 out=certifiable/finished
  title: null
  pictures: []
  published: {}
  choices:
    domain: multi_item
    values: uniform
    search: certifiable
    certifier: bnb
  given:
  - domain
  - domain.items
  - search
  - search.payment
  - search.distill
  - search.steps
  - search.hidden
  - certifier
  - certifier.samples
  - certifier.revenue_samples
  - workers
  working_folder: /WORKING_DIRECTORY
  inputs: {}
trials: 1
