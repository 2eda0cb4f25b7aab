from dataclasses import dataclass

import numpy as np
import pytest

from emdcli.domains.sealed_bid import SealedBidAuction
from emdcli.games.bayes_nash.game import ABSTENTION
from emdcli.games.bayes_nash.verifier import DeviationSearch, verify_strategies
from emdcli.runtime.random_streams import RandomStream
from emdcli.values.discrete import DiscreteValues


@dataclass
class LinearStrategy:
    slopes: float | list[float]

    def compute_bids(self, values, uniforms):
        return values * self.slopes


@dataclass
class ThresholdStrategy(LinearStrategy):
    reserve: float

    def compute_bids(self, values, uniforms):
        return np.where(values >= self.reserve, np.maximum(values * self.slopes, self.reserve), ABSTENTION)


def measure_loss(slopes, theta=(0.0,), count=2048, **settings):
    domain = SealedBidAuction(**settings)
    values = domain.draw_values(RandomStream(0, held_out=True).take_slice(count))
    strategies = [LinearStrategy(slopes)]
    return verify_strategies(domain.build_game(theta), strategies, values, 0.01, np.random.default_rng(0))[0]


@pytest.mark.parametrize(
    ("slopes", "settings", "expected"),
    [
        (1.0, {}, 1 / 12),  # The best response v/2 earns v²/4.
        (1.0, {"risk_exponent": 0.5}, 2 / 3**1.5 / 2.5),  # The best response 2v/3 earns 2 (v/3)^1.5.
        (1.0, {"format": "all_pay"}, 1 / 6),  # Abstention saves v - v².
        (1.0, {"format": "discriminatory", "units": 2, "bidders": 1}, 1.0),
        (0.5, {"format": "second_price"}, 1 / 24),  # Bidding v/2 forgoes v²/4 - max(0, v - 1/2)².
        (
            0.5,
            {"values": DiscreteValues(support=[1, 4])},
            (0.125 + 0.5) / 2,
        ),  # Just above the atoms at 0.5 and 2.
    ],
)
def test_interval_contains_known_loss(slopes, settings, expected):
    result = measure_loss(slopes, **settings)
    assert result.loss.low <= expected <= result.loss.high
    assert result.loss.mean == pytest.approx(expected, rel=0.05)
    assert not result.is_within_tolerance


@pytest.mark.parametrize(
    ("slopes", "settings"),
    [
        (0.5, {}),
        (0.9, {"bidders": 10}),
        (1.0, {"format": "second_price"}),
        ([1, 0], {"format": "uniform_price"}),
        ([1, 0], {"format": "uniform_price", "risk_exponent": 0.5, "count": 256}),
    ],
)
def test_exact_equilibrium_has_negligible_loss(slopes, settings):
    result = measure_loss(slopes, **settings)
    assert result.loss.high < 0.02 * result.tolerance


@pytest.mark.parametrize("slopes", [[1, 0.7], [1, 0.8, 0.5]])
def test_risk_averse_uniform_price_utility_matches_simulation(slopes):
    domain = SealedBidAuction(format="uniform_price", bidders=3, units=len(slopes), risk_exponent=0.4)
    game, rng = domain.build_game((0.2,)), np.random.default_rng(0)
    strategy = ThresholdStrategy(slopes, 0.2)
    values = domain.draw_values(RandomStream(0).take_slice(100_000))
    values[:, 0] = [0.9, 0.8, 0.7][: len(slopes)]
    allocations, payments = game.rule.compute_outcomes(strategy.compute_bids(values, None), rng)
    utilities = ((allocations * values).sum(axis=2) - payments)[:, 0] ** 0.4
    search = DeviationSearch(game, [strategy], 512, rng)
    (actual,) = search.evaluate_values(0, values[:1, 0], values[:1, 0]).utilities
    assert actual == pytest.approx(utilities.mean(), abs=4 * utilities.std() / len(values) ** 0.5)


def test_small_absolute_loss_is_not_convergence():
    result = measure_loss(0.86, bidders=10)
    assert result.tolerance < result.loss.low <= result.loss.mean < 0.001
