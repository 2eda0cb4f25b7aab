# @package _global_
# What regret costs: revenue in equilibrium and under truthful bids, against the regret budget, on 2x2
# emd run experiment=regret_budget
study:
  title: Revenue against the regret budget, two bidders and two items
  jobs:
    - overrides: setting=2x2 search=regretnet search.regret_budget=0.0005,0.001,0.002,0.004
  quick: search.regret_budget=0.001,0.004 search.steps=20 certifier.samples=8 certifier.revenue_samples=1000
