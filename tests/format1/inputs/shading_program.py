"""The game of shading_game.py as a program: one JSON line in, one JSON line out."""

import json
import random
import sys

SHARES = {"timid": 0.5, "bold": 0.8}

for line in sys.stdin:
    request = json.loads(line)
    reserve, profile = request["theta"]["reserve"], request["profile"]
    rng = random.Random(request["seed"])
    utilities, prices = [], []
    for _ in range(request["count"]):
        values = [rng.random() for _ in profile]
        bids = [
            reserve + SHARES[strategy] * (value - reserve) if value >= reserve else 0.0
            for strategy, value in zip(profile, values, strict=True)
        ]
        price = max(bids)
        utilities.append(
            [value - bid if bid == price > 0 else 0.0 for value, bid in zip(values, bids, strict=True)]
        )
        prices.append(price)
    print(json.dumps({"utilities": utilities, "objective": prices}), flush=True)
