# @package _global_
# Curry's talk: the table of RegretNet against the linear program, on 2x3
# emd run experiment=talk_linear_program
study:
  title: RegretNet against the linear program, two bidders and three items
  jobs:
    - overrides: setting=2x3 search=regretnet
      published: { revenue: "1.291", regret: "< 0.001", time: about 9 h }
    - overrides: setting=2x3 search=lp search.bins=5 search.rounding=middle
      published: { revenue: "1.53", regret: "0.019", IR violation: "0.027", time: 69 h }
    - overrides: setting=2x3 search=lp search.bins=5 search.rounding=down
  quick: search.bins=2 search.steps=20 certifier.samples=8 certifier.revenue_samples=1000
