# @package _global_
# Curry's talk: the certification table and its picture of profitable misreports
# emd run experiment=talk_certification
study:
  title: Certified regret (published figures are the first bidder's, with the second's in brackets)
  jobs:
    - overrides: label=1x2_fraction setting=1x2 search=certifiable
      published: { revenue: "0.593", empirical: "0.014", certified: "0.019", solve time: 25.6 s }
    - overrides: label=1x2_fraction_reg setting=1x2 search=certifiable search.stability=0.0025
      published: { revenue: "0.569", empirical: "0.003", certified: "0.004", solve time: 7.2 s }
    - overrides: label=1x2_linear_reg setting=1x2 search=certifiable search.stability=0.0025 search.payment=linear
      published: { revenue: "0.568", empirical: "0.009", certified: "0.011", solve time: 0.034 s }
    - overrides: label=2x2_fraction setting=2x2 search=certifiable
      published: { revenue: "0.876", empirical: 0.009 (0.007), certified: 0.014 (0.011), solve time: 13.9 (17.4) s }
    - overrides: label=2x2_fraction_reg setting=2x2 search=certifiable search.stability=0.0025
      published: { revenue: "0.874", empirical: 0.008 (0.008), certified: 0.013 (0.012), solve time: 5.8 (7.5) s }
    - overrides: >-
        label=2x2_linear_reg setting=2x2 search=certifiable search.stability=0.0025 search.payment=linear
        search.distill=1
      published: { revenue: "0.882", empirical: 0.006 (0.011), certified: 0.011 (0.017), solve time: 5.5 (2.5) s }
  quick: search.steps=20 certifier.samples=8 certifier.revenue_samples=1000
