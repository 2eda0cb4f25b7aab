# @package _global_
# UAI 2019, Figure 4: four searches for an ad exchange's eight reserves
# emd run experiment=uai19_fig4
defaults:
  - override /domain: adx
trials: 30
search:
  budget: 100
  initial: 10
  common_draws: false
measure:
  bound: hoeffding
certifier:
  samples: 50000  # The same fresh draws at both ε.
study:
  title: "Figure 4: searching for an ad exchange's reserves"
  jobs:
    - overrides: measure.epsilon=0.02,0.03 search=random,gp,gp_m,gp_n
  quick: trials=2 search.budget=12 certifier.samples=2000
