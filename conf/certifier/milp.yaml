# Prove each regret by a mixed-integer program on HiGHS; takes seconds per profile
_target_: emdcli.certification.regret.milp.MilpCertifier
samples: null # profiles at which every bidder's regret is evaluated; null is 20, or every row of `profiles`
revenue_samples: 500000 # held-out profiles for revenue, IR violation and unfairness
seed: 0 # independent of the run's seed, so that compared runs share their profiles
profiles: null # a CSV with columns v_BIDDER_ITEM and, optionally, bidder, to evaluate instead
delta: 0.05 # the probability that a confidence interval fails
equilibrium: true # also measure the revenue when bidders bid in their own interest
gap: null # the largest gap between the bounds that counts as closed, in the values' unit; null is 1e-4 of their range's width
seconds: 60.0 # the timeout per profile and bidder, whose gap is then left open
