# @package _global_
# UAI 2019, Figure 3: four searches for a first-price auction's reserve
# emd run experiment=uai19_fig3
defaults:
  - override /domain: fpa
  - override /equilibrium: scc
  - override /search: gp
trials: 30
search:
  budget: 20
  initial: 3
  common_draws: false
measure:
  bound: hoeffding
certifier:
  samples: 200000  # The same fresh draws at both ε.
study:
  title: "Figure 3: searching for a first-price auction's reserve"
  jobs:
    - overrides: measure.epsilon=0.02,0.01 search=random,gp,gp_m,gp_n
  quick: trials=2 search.budget=5 certifier.samples=2000
