# A first-price auction of one item, or a log of single-item auctions; θ is the reserve price
defaults:
  - override /search@_global_.search: exhaustive
  - override /values@_global_.values: uniform
_target_: emdcli.domains.fpa.FirstPriceAuction
bidders: 2
objective: revenue # revenue or welfare
max_reserve: null # the highest reserve searched; null is the highest value
per_bidder_reserves: false # on a second-price bid log, a reserve for each frequent bidder
