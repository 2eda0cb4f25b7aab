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
  _target_: emdcli.search.lp.LinearProgram
  bins: 3
  rounding: down
values:
  _target_: emdcli.core.values.uniform.Uniform
  low: 0.0
  high: 1.0
  cap: null
  bundle: 0.0
domain:
  _target_: emdcli.domains.multi_item.MultiItem
  bidders: 1
  items: 3
  demand: additive
  k: null
origin:
  command: emd run setting=1x3 search=lp search.bins=3 certifier.samples=2 certifier.revenue_samples=200 certifier.candidates=16
    certifier.starts=2 certifier.steps=3 workers=1 out=lp/interrupted_certification
  title: null
  pictures: []
  published: {}
  choices:
    setting: 1x3
    domain: multi_item
    values: uniform
    search: lp
    certifier: audit
  given:
  - setting
  - search
  - search.bins
  - certifier.samples
  - certifier.revenue_samples
  - certifier.candidates
  - certifier.starts
  - certifier.steps
  - workers
  working_folder: /WORKING_DIRECTORY
  inputs: {}
trials: 1
