# Gradient ascent from the truthful bid; under-reports regret
_target_: emdcli.certification.regret.gradient.GradientAscentAudit
samples: null # profiles at which every bidder's regret is evaluated; null is 1,000, or every row of `profiles`
revenue_samples: 500000 # held-out profiles for revenue, IR violation and unfairness
seed: 0 # independent of the run's seed, so that compared runs share their profiles
profiles: null # a CSV with columns v_BIDDER_ITEM and, optionally, bidder, to evaluate instead
delta: 0.05 # the probability that a confidence interval fails
equilibrium: true # also measure the revenue when bidders bid in their own interest
steps: 1000
rate: 0.02 # the step size for a bid range of width 1
