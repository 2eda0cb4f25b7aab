seed: 0
workers: 1
threads: 1
device: auto
label: null
certifier:
  _target_: emdcli.certify.audit.Audit
  samples: 2
  revenue_samples: 200
  seed: 0
  profiles: null
  delta: 0.05
  candidates: 16
  starts: 2
  steps: 3
search:
  _target_: emdcli.search.menu.MenuSearch
  _domain_:
    bidders: 1
  entries: 4
  restarts: 2
  steps: 6
  learning_rate: 0.01
values:
  _target_: emdcli.core.values.uniform.Uniform
  low: 0.0
  high: 1.0
  cap: null
  bundle: 0.0
domain:
  _target_: emdcli.domains.multi_item.MultiItem
  bidders: 1
  items: 2
  demand: additive
  k: null
origin:
  command: emd run setting=1x2 search=menu search.entries=4 search.steps=6 certifier.samples=2 certifier.revenue_samples=200
    certifier.candidates=16 certifier.starts=2 certifier.steps=3 workers=1 out=menu/finished
  title: null
  pictures: []
  published: {}
  choices:
    setting: 1x2
    domain: multi_item
    values: uniform
    search: menu
    certifier: audit
  given:
  - setting
  - search
  - search.entries
  - search.steps
  - certifier.samples
  - certifier.revenue_samples
  - certifier.candidates
  - certifier.starts
  - certifier.steps
  - workers
  working_folder: /WORKING_DIRECTORY
  inputs: {}
trials: 1
