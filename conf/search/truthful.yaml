# The default for auctions: tariff for additive bidders, else ama or, if its menu would be too large, assignment
defaults: [tariff, _self_]
