# @package _global_
# Curry's talk: the Sinkhorn plots and figures, for unit and exactly-one demand
# emd run experiment=talk_sinkhorn
study:
  title: Sinkhorn networks
  jobs:
    - overrides: setting=1x2_unit,1x2_exactly search=sinkhorn
    # The authors sum regret over the two bidders; these are their sums, halved.
    - overrides: setting=2x3_unit search=sinkhorn
      published: { revenue: "0.851", regret: "0.00035" }
    - overrides: setting=2x3_exactly search=sinkhorn search.regret_budget=0.002
      published: { revenue: "0.189", regret: "0.00225" }
  quick: search.steps=20 certifier.samples=8 certifier.revenue_samples=1000
