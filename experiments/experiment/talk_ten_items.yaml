# @package _global_
# Curry's talk: the revenue table for ten items (settings IX to XI)
# emd run experiment=talk_ten_items
study:
  title: Ten items
  jobs:
    - overrides: setting=1x10 search=regretnet search.regret_budget=0.003
      published: { revenue: "3.461", regret: "< 0.003" }
    - overrides: setting=3x10 search=regretnet search.regret_budget=0.002
      published: { revenue: "5.541", regret: "< 0.002" }
    - overrides: setting=5x10 search=regretnet search.regret_budget=0.005
      published: { revenue: "6.778", regret: "< 0.005" }
  quick: search.steps=3 certifier.samples=2 certifier.revenue_samples=200
