seed: 0
workers: null
threads: 1
device: auto
label: null
certifier:
  _target_: emdcli.certify.audit.Audit
  samples: 3
  revenue_samples: 100
  seed: 0
  profiles: null
  delta: 0.05
  candidates: 512
  starts: 5
  steps: 40
search:
  _target_: emdcli.search.regretnet.RegretNetSearch
  regret_budget: null
  steps: 20
  learning_rate: null
  hidden:
  - 4
  model:
    _target_: null
values:
  _target_: emdcli.core.values.uniform.Uniform
  low: 0.0
  high: 1.0
  cap: null
  bundle: 0.0
domain:
  _target_: emdcli.domains.multi_item.MultiItem
  bidders: 2
  items: 3
  demand: additive
  k: null
origin:
  command: emd run setting=2x3 search.steps=20 'search.hidden=[4]' certifier.samples=3 certifier.revenue_samples=100
    out=auction
  title: null
  pictures: []
  published: {}
  choices:
    setting: 2x3
    domain: multi_item
    values: uniform
    search: regretnet
    certifier: audit
  given:
  - setting
  - search.steps
  - search.hidden
  - certifier.samples
  - certifier.revenue_samples
  working_folder: .
  inputs: {}
trials: 1
