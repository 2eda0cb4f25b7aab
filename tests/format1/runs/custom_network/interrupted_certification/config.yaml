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
  _target_: emdcli.search.regretnet.RegretNetSearch
  regret_budget: null
  steps: 6
  learning_rate: null
  hidden: null
  model:
    _target_: my_net.Net
    width: 4
values:
  _target_: emdcli.core.values.scipy.Scipy
  name: expon
  shapes: []
  loc: 0.0
  scale: 1.0
  cap: 3
  bundle: 0.0
domain:
  _target_: emdcli.domains.multi_item.MultiItem
  bidders: 2
  items: 3
  demand: additive
  k: null
origin:
  command: emd run --config-dir conf setting=2x3 values=scipy values.name=expon values.cap=3 search=my_net search.model.width=4
    search.steps=6 certifier.samples=2 certifier.revenue_samples=200 certifier.candidates=16 certifier.starts=2
    certifier.steps=3 workers=1 out=custom_network/interrupted_certification
  title: null
  pictures: []
  published: {}
  choices:
    setting: 2x3
    domain: multi_item
    values: scipy
    search: my_net
    certifier: audit
  given:
  - setting
  - values
  - values.name
  - values.cap
  - search
  - search.model.width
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
