# @package _global_
# Curry's talk: the allocation plots of RegretNet where one bidder's optimum is known
# emd run experiment=talk_single_bidder
study:
  title: One bidder, two items
  jobs:
    - overrides: setting=1x2,1x2_asymmetric,1x2_unit,1x2_unit_shifted search=regretnet
  quick: search.steps=20 certifier.samples=8 certifier.revenue_samples=1000
