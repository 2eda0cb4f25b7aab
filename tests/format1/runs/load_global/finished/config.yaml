seed: 0
workers: 1
threads: 1
device: auto
label: null
certifier:
  _target_: emdcli.certify.worst_case.WorstCase
  samples: 2
  revenue_samples: 200
  seed: 0
  profiles: null
  delta: 0.05
  gap: null
  seconds: 110.0
  boxes: 1000000000
search:
  _target_: emdcli.search.load.Load
  path: /WORKING_DIRECTORY/certifiable.npz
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
  items: 1
  demand: additive
  k: null
origin:
  command: emd run search=load search.path=certifiable.npz certifier=global certifier.samples=2 certifier.revenue_samples=200
    workers=1 out=load_global/finished
  title: null
  pictures: []
  published: {}
  choices:
    domain: multi_item
    values: uniform
    search: load
    certifier: global
  given:
  - search
  - search.path
  - certifier
  - certifier.samples
  - certifier.revenue_samples
  - workers
  working_folder: /WORKING_DIRECTORY
  inputs:
    search.path: a2cab8908a5d98bf5f6b5f5e2cc5c68559180a2bb175596309a552856cdf703c
trials: 1
