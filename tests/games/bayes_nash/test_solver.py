import itertools

import numpy as np
import pytest

from emdcli.domains.sealed_bid import SealedBidAuction
from emdcli.games.bayes_nash.distributions import QuantileTable
from emdcli.games.bayes_nash.first_price import compute_reserve_curve
from emdcli.games.bayes_nash.kernels import logit
from emdcli.values.discrete import DiscreteValues
from emdcli.values.uniform import UniformValues
from reference.bayes_nash import (
    CLOSED_FORMS,
    LLG_CLOSED_FORMS,
    measure_bid_error,
    solve_differential_equations,
)


def solve_design(theta, **settings):
    solution = SealedBidAuction(**settings).find_equilibria(theta)
    assert solution.converged
    return solution


def build_uniform(high):
    return QuantileTable(np.array([0.0, 1.0]), np.array([0.0, high]))


@pytest.mark.parametrize("name", CLOSED_FORMS | LLG_CLOSED_FORMS)
def test_bids_match_closed_form(name):
    settings, theta, bid_functions = (CLOSED_FORMS | LLG_CLOSED_FORMS)[name]
    error = measure_bid_error(solve_design(theta, **settings), bid_functions)
    assert error < (0.0001 if name in LLG_CLOSED_FORMS else 0.001)


def test_three_unequal_bidders_match_differential_equations():
    solution = solve_design((0.0,), bidders=3, values=UniformValues(high=[[1], [1.1], [1.25]]))
    assert measure_bid_error(solution, solve_differential_equations([1, 1.1, 1.25])) < 0.0002


def test_ten_unequal_bidders_converge():
    solution = solve_design((0.5,), bidders=10, values=UniformValues(high=[[1 + i / 3] for i in range(10)]))
    assert solution.selected.loss_ratio < 0.5


def test_discrete_values_mix_as_in_closed_form():
    # Value 1 bids 1, and value 2 is indifferent on [1, 1.5]: (2 - b)(1 + F(b)) / 2 = 1 / 2.
    (strategy,) = solve_design((0.0,), values=DiscreteValues()).selected.strategies
    levels = np.linspace(0.01, 0.99, 50)[:, None]
    np.testing.assert_allclose(
        strategy.compute_bids(0 * levels + 2, levels), 2 - 1 / (1 + levels), atol=0.001
    )
    np.testing.assert_allclose(strategy.compute_bids(0 * levels + 1, levels), 1, atol=0.001)


@pytest.mark.parametrize(
    ("theta", "settings", "revenue"),
    [
        ((0.5,), {"format": "first_price"}, 5 / 12),
        ((0.5,), {"format": "second_price", "risk_exponent": 0.5}, 5 / 12),
        # An all-pay reserve r admits the values above √r: revenue is 1/3 + r - 4 r^1.5 / 3, highest at 0.25.
        ((0.25,), {"format": "all_pay"}, 5 / 12),
        ((0.5,), {"format": "all_pay"}, 1 / 3 + 0.5 - 4 * 0.5**1.5 / 3),
        ((0.0,), {"format": "all_pay", "values": DiscreteValues()}, 1.25),
        ((0.3,), {"bidders": 1}, 0.21),
        ((1.5,), {}, 0.0),
        ((2.0,), {"values": UniformValues(high=[[1], [4]])}, 1.0),
        ((0.0,), {"values": UniformValues(low=[[0], [2]], high=[[1], [3]])}, 1.0),
        ((0.5, 1.0), {"per_bidder_reserves": True}, 0.25),
        # Revenue equivalence with VCG: Σ k (αₖ - αₖ₊₁) E[value of rank k + 1].
        ((0.0, 1.0), {"format": "gsp", "bidders": 5, "click_rates": [1, 0.6, 0.3]}, 13 / 15),
        ((0.0, 1.0), {"format": "gsp", "bidders": 20, "click_rates": [0.4, 0.2]}, (0.2 * 19 + 0.4 * 18) / 21),
    ],
)
def test_revenue_matches_theory(theta, settings, revenue):
    assert solve_design(theta, **settings).selected.revenue == pytest.approx(revenue, abs=0.0005)


def test_logit_kernels_match_enumeration():
    logits = np.random.default_rng(0).normal(0, 2, (1, 3, 5))
    vectors = np.array([v for v in itertools.product(range(5), repeat=3) if v[0] >= v[1] >= v[2]])
    weights = np.exp(logits[0, np.arange(3), vectors].sum(axis=1))
    expected = [np.bincount(column, weights / weights.sum()) for column in vectors.T]
    masses = np.zeros((3, 5))
    logit.convert_to_hazards(logits)
    logit.accumulate_masses(logits, np.ones(1), np.empty(5), masses)
    np.testing.assert_allclose(masses, expected, atol=1e-8)
    uniforms = np.random.default_rng(1).random((20_000, 3))
    actions, fractions = np.empty(uniforms.shape, dtype=np.int64), np.empty(uniforms.shape)
    logit.sample_actions(logits.repeat(len(uniforms), axis=0), uniforms, actions, fractions)
    np.testing.assert_allclose([np.bincount(a, minlength=5) / len(a) for a in actions.T], expected, atol=0.01)
    np.testing.assert_allclose(np.quantile(fractions, [0, 0.25, 1]), [0, 0.25, 1], atol=0.01)


def test_reserve_curve_matches_closed_form():
    r = np.linspace(0, 1, 11)
    curve = compute_reserve_curve([build_uniform(1), build_uniform(5)], [2, 0], r)
    np.testing.assert_allclose(curve.revenues, 1 / 3 + r**2 - 4 * r**3 / 3, atol=0.0005)
    np.testing.assert_allclose(curve.fill_rates, 1 - r**2, atol=1e-9)
    np.testing.assert_allclose(curve.buyer_surpluses, 1 / 3 - r**2 + 2 * r**3 / 3, atol=0.0005)


@pytest.mark.parametrize("counts", [[1, 1], [3, 2], [0, 1]])
def test_reserve_curve_on_samples_matches_verified_solver(counts):
    rng, reserves = np.random.default_rng(0), np.array([0.0, 0.6, 2.0])
    tables = [QuantileTable.from_samples(rng.uniform(0, high, 200_000)) for high in (1, 4)]
    values = UniformValues(high=np.repeat([[1], [4]], counts, axis=0).tolist())
    expected = [solve_design((r,), bidders=sum(counts), values=values).selected for r in reserves]
    curve = compute_reserve_curve(tables, counts, reserves)
    np.testing.assert_allclose(curve.revenues, [e.revenue for e in expected], rtol=0.005)
    np.testing.assert_allclose(
        curve.revenues + curve.buyer_surpluses, [e.welfare for e in expected], rtol=0.005
    )
