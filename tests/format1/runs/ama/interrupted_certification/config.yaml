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
  _target_: emdcli.search.ama.AmaSearch
  variant: lottery
  entries: 4
  restarts: 2
  steps: 6
  learning_rate: 0.01
values:
  _target_: emdcli.core.values.discrete.Discrete
  support:
  - 1.0
  - 2.0
  probabilities: null
  cap: null
  bundle: 0.0
domain:
  _target_: emdcli.domains.multi_item.MultiItem
  bidders: 2
  items: 3
  demand: additive
  k: null
origin:
  command: emd run setting=2x3 values=discrete search=ama search.entries=4 search.steps=6 certifier.samples=2 certifier.revenue_samples=200
    certifier.candidates=16 certifier.starts=2 certifier.steps=3 workers=1 out=ama/interrupted_certification
  title: null
  pictures: []
  published: {}
  choices:
    setting: 2x3
    domain: multi_item
    values: discrete
    search: ama
    certifier: audit
  given:
  - setting
  - values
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
