# @package _global_
# Curry's talk: the revenue table for two bidders and two items (settings VI to VIII)
# emd run experiment=talk_two_bidders
study:
  title: Two bidders, two items
  jobs:
    - { overrides: setting=vi search=regretnet, published: { revenue: "0.878", regret: "< 0.001" } }
    - { overrides: setting=vi search=ama search.variant=vvca, published: { revenue: "0.860" } }
    - { overrides: setting=vi search=ama search.variant=symmetric, published: { revenue: "0.862" } }
    - overrides: setting=vii search=regretnet search.regret_budget=0.001
      published: { revenue: "2.871", regret: "< 0.001" }
    - { overrides: setting=vii search=ama search.variant=vvca, published: { revenue: "2.741" } }
    - { overrides: setting=vii search=ama search.variant=symmetric, published: { revenue: "2.765" } }
    - overrides: setting=viii search=regretnet search.regret_budget=0.001
      published: { revenue: "4.270", regret: "< 0.001" }
    - { overrides: setting=viii search=ama search.variant=vvca, published: { revenue: "4.209" } }
    - { overrides: setting=viii search=ama search.variant=symmetric, published: { revenue: "3.748" } }
  quick: search.steps=20 certifier.samples=8 certifier.revenue_samples=1000
