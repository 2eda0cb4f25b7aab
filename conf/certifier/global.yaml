# As bnb, and also bound the maximum regret over all profiles
_target_: emdcli.certification.regret.global_regret.GlobalRegretCertifier
samples: null # profiles at which every bidder's regret is evaluated; null is 200, or every row of `profiles`
revenue_samples: 500000 # held-out profiles for revenue, IR violation and unfairness
seed: 0 # independent of the run's seed, so that compared runs share their profiles
profiles: null # a CSV with columns v_BIDDER_ITEM and, optionally, bidder, to evaluate instead
delta: 0.05 # the probability that a confidence interval fails
equilibrium: true # also measure the revenue when bidders bid in their own interest
gap: null # the largest gap between the bounds that counts as closed, in the values' unit; null is 1e-4 of their range's width
seconds: 110.0 # the timeout for the search over all profiles, and for each sampled one; the gap is then left open
boxes: 1000000000 # the corresponding limit on boxes processed
