seed: 0
workers: 1
threads: 1
device: auto
label: null
certifier: {}
search:
  _target_: emdcli.search.regretnet_paper.PaperSearch
  hidden:
  - 4
  steps: 104
  batch: 4
  profiles: 8
  learning_rate: 0.001
  multiplier: 5.0
  rho: 1.0
  rho_increment: 50.0
  misreport_steps: 1
  misreport_rate: 0.1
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
  command: emd run setting=2x3 search=regretnet_paper 'search.hidden=[4]' search.steps=104 search.batch=4 search.profiles=8
    search.misreport_steps=1 certifier=none workers=1 out=regretnet_paper/interrupted_search
  title: null
  pictures: []
  published: {}
  choices:
    setting: 2x3
    domain: multi_item
    values: uniform
    search: regretnet_paper
    certifier: none
  given:
  - setting
  - search
  - search.hidden
  - search.steps
  - search.batch
  - search.profiles
  - search.misreport_steps
  - certifier
  - workers
  working_folder: /WORKING_DIRECTORY
  inputs: {}
trials: 1
