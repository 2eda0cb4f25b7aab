"""Writes this directory's CSV files. All of them are simulated."""

import itertools

import numpy as np
import pandas as pd
from shading_game import ShadingGame

rng = np.random.default_rng(2019)

pd.DataFrame({"value": rng.lognormal(3.0, 0.8, 8000).round(2)}).to_csv("values.csv", index=False)

# Two bidders with values uniform from 0 to 100 each bid half their value. The best reserve is 50.
auction, bidder = np.indices((3000, 2)).reshape(2, -1) + 1
bids = (rng.uniform(0, 100, len(auction)) / 2).round(2)
pd.DataFrame({"auction": auction, "bidder": bidder, "bid": bids}).to_csv("bids.csv", index=False)

game, rows = ShadingGame(), []
for reserve in (0.0, 0.4, 0.8):
    for profile in itertools.combinations_with_replacement(game.strategies, 2):
        utilities, revenue = game.simulate({"reserve": reserve}, list(profile), rng, 400)
        rows += [
            (reserve, *profile, *payoffs, paid) for payoffs, paid in zip(utilities, revenue, strict=True)
        ]
columns = ["theta_reserve", "strategy_1", "strategy_2", "utility_1", "utility_2", "revenue"]
pd.DataFrame(rows, columns=columns).round(3).to_csv("games.csv", index=False)
