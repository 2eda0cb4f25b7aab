seed: 0
trials: 2
workers: 1
label: null
measure:
  epsilon: 0.02
  delta: 0.1
  bound: betting
  samples: 20
limits:
  simulations: null
  seconds: null
baseline:
  theta: null
certifier:
  _target_: emdcli.certify.pac.Pac
  samples: 5000
  seed: 0
search:
  _target_: emdcli.search.sequential.base.RandomSearch
  budget: 3
  initial: null
  common_draws: true
equilibrium:
  _target_: emdcli.games.equilibria.scc.Scc
  case: worst
domain:
  _target_: emdcli.domains.adx.domain.AdExchange
  users: 20
  agents: 2
  attributes:
  - - male
    - female
  - - young
    - old
  - - high
    - low
  shares:
  - 517
  - 1836
  - 808
  - 1795
  - 256
  - 1980
  - 407
  - 2401
  strategies:
  - we
  - wf
  shade: 0.8
  objective: revenue
origin:
  command: emd run domain=adx domain.users=20 domain.agents=2 search=random search.budget=3 trials=2 measure.samples=20
    certifier.samples=5000 workers=1 out=random/interrupted_search
  title: null
  pictures: []
  published: {}
  choices:
    domain: adx
    equilibrium: scc
    search: random
    certifier: pac
  given:
  - domain
  - domain.users
  - domain.agents
  - search
  - search.budget
  - trials
  - measure.samples
  - certifier.samples
  - workers
  working_folder: /WORKING_DIRECTORY
  inputs: {}
device: auto
threads: 1
