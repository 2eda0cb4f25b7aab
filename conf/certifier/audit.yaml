# Search for misreports by grid, coordinate search and gradient ascent; thorough, but proves no bound
_target_: emdcli.certification.regret.audit.RegretAudit
samples: null # profiles at which every bidder's regret is evaluated; null is 1,000, or every row of `profiles`
revenue_samples: 500000 # held-out profiles for revenue, IR violation and unfairness
seed: 0 # independent of the run's seed, so that compared runs share their profiles
profiles: null # a CSV with columns v_BIDDER_ITEM and, optionally, bidder, to evaluate instead
delta: 0.05 # the probability that a confidence interval fails
equilibrium: true # also measure the revenue when bidders bid in their own interest
candidates: 512 # grid points or, above three items, corners and random bids
starts: 5 # starts of the local search: the truthful bid and the best candidates
steps: 40 # ascent steps from each start
