# A sealed-bid auction in Bayes-Nash equilibrium; θ is its reserve
defaults:
  - override /search@_global_.search: exhaustive
  - override /values@_global_.values: uniform
_target_: emdcli.domains.sealed_bid.SealedBidAuction
# first_price, second_price, all_pay, gsp, discriminatory, uniform_price, llg_nearest_zero, llg_nearest_bid,
# llg_nearest_vcg or custom; null is custom if rule._target_ is set, and otherwise first_price
format: null
bidders: 2 # the LLG formats always have three
objective: revenue # revenue or welfare
risk_exponent: 1.0 # utility is payoff^risk_exponent; below 1 is risk-averse
per_bidder_reserves: false # θ has one reserve per bidder
max_reserve: null # the highest reserve searched; null is the highest value
click_rates: null # gsp: one per slot, in descending order; null is [1.0, 0.5]
qualities: null # gsp: each bidder's factor on the click rates; null is 1 for all
units: null # discriminatory and uniform_price: 2 or 3; null is 2
rule:
  _target_: null # custom: a function (bids, theta) -> (allocation, payments), all three (auctions, bidders)
parameters: null # custom: the range of each coordinate of θ, by name; null is the reserve
max_payment: null # custom: the most that one bidder can pay; null is the highest value
