# @package _global_
# Curry's talk: the ProportionNet sweep, with revenue and allocations as the distance falls from 1 to 0
# emd run experiment=talk_fairness
study:
  title: ProportionNet, one unit-demand bidder with two items worth U[2, 3]
  jobs:
    - overrides: setting=1x2_unit_shifted search=proportionnet search.distance=1.0,0.75,0.5,0.25,0.0
  quick: search.distance=1.0,0.0 search.steps=20 certifier.samples=8 certifier.revenue_samples=1000
