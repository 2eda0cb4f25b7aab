"""A first-price auction in which each bidder shades its bid by a fixed share."""

import numpy as np

SHARES = {"timid": 0.5, "bold": 0.8}


class ShadingGame:
    symmetric = True
    objective_range = (0, 1)
    utility_range = (0, 1)

    def __init__(self, players: int = 2) -> None:
        self.players = players
        self.strategies = list(SHARES)
        self.parameters = {"reserve": (0.0, 1.0)}

    def simulate(
        self, theta: dict[str, float], profile: list[str], rng: np.random.Generator, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        reserve = theta["reserve"]
        values = rng.random((count, self.players))
        shares = np.array([SHARES[strategy] for strategy in profile])
        bids = np.where(values >= reserve, reserve + shares * (values - reserve), 0.0)
        price = bids.max(axis=1)
        wins = (bids == price[:, None]) & (values >= reserve)
        return wins * (values - bids), price
