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
  _target_: emdcli.search.sinkhorn.SinkhornSearch
  regret_budget: null
  steps: 6
  learning_rate: null
  hidden:
  - 4
  temperature: 0.05
  iterations: 6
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
  demand: unit
  k: null
origin:
  command: emd run setting=2x3_unit search=sinkhorn search.steps=6 'search.hidden=[4]' certifier=gradient certifier.samples=2
    certifier.revenue_samples=200 certifier.steps=5 workers=1 out=sinkhorn/finished
  title: null
  pictures: []
  published: {}
  choices:
    setting: 2x3_unit
    domain: multi_item
    values: uniform
    search: sinkhorn
    certifier: gradient
  given:
  - setting
  - search
  - search.steps
  - search.hidden
  - certifier
  - certifier.samples
  - certifier.revenue_samples
  - certifier.steps
  - workers
  working_folder: /WORKING_DIRECTORY
  inputs: {}
trials: 1
