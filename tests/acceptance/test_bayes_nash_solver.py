"""The solves by dual averaging that take seconds each."""

import numpy as np
import pytest

import emdcli
from emdcli.domains.sealed_bid import SealedBidAuction
from emdcli.games.bayes_nash.solver import Solution, solve_from_starts
from reference.bayes_nash import CLOSED_FORMS, measure_bid_error
from tests.domains.test_sealed_bid import assert_valid_equilibrium
from tests.games.bayes_nash.test_solver import solve_design
from tests.games.bayes_nash.test_verifier import measure_loss


def run_first_price(bids, theta, rebate=0.0):
    wins = (np.arange(bids.shape[1]) == bids.argmax(axis=1)[:, None]) & (bids >= theta[0])
    return wins, wins * bids * (1 - rebate)


def run_coordination_game(bids, theta):
    """Everyone wins. Bidding like the rival is cheapest, at 0.2 or at 0.8; the rival's bid sets the price."""
    rival_bids = bids[:, ::-1]
    penalties = 0.2 * (bids - rival_bids) ** 2 + 2 * np.minimum((bids - 0.2) ** 2, (bids - 0.8) ** 2)
    return np.ones_like(bids), penalties + np.where(rival_bids > 0.5, 0.4, 0.2)


@pytest.mark.parametrize("name", ["first price, U[0, 1] against U[0, 2]", "all-pay, 2 bidders"])
def test_dual_averaging_matches_closed_form(name):
    settings, theta, bid_functions = CLOSED_FORMS[name]
    game = SealedBidAuction(**settings).build_game(theta)
    solution = Solution(game, tuple(solve_from_starts(game)))
    assert solution.converged and solution.selected.method == "dual_averaging"
    assert measure_bid_error(solution, bid_functions) < 0.005


def test_worst_uniform_price_equilibrium_has_no_revenue():
    solution, rng = solve_design((0.0,), format="uniform_price"), np.random.default_rng(0)
    values = np.sort(rng.random((500, 2, 2)), axis=2)[:, :, ::-1].copy()
    bids = solution.compute_bids(values, rng)
    np.testing.assert_array_equal(bids[:, :, 0], values[:, :, 0])
    assert bids[:, :, 1].max() <= 0.001
    assert solution.selected.revenue < 1e-4


@pytest.mark.parametrize(
    "settings",
    [{"format": "discriminatory"}, {"format": "uniform_price", "bidders": 3, "risk_exponent": 0.5}],
)
def test_multi_unit_equilibrium_is_valid(settings):
    assert_valid_equilibrium(settings, (0.5,))


def test_custom_rule_reaches_revenue_equivalence():
    domain = SealedBidAuction(rule={"_target_": f"{__name__}.run_first_price", "rebate": 0.2})
    solution = domain.find_equilibria((0.5,))  # The least payment is 0.4.
    assert solution.converged
    assert solution.selected.revenue == pytest.approx(1 / 3 + 0.4**2 - 4 * 0.4**3 / 3, abs=0.002)


@pytest.mark.parametrize("risk_exponent", [1.0, 0.6])
def test_sampled_outcomes_match_closed_form(risk_exponent):
    settings = {"count": 256, "risk_exponent": risk_exponent}
    sampled = measure_loss(0.8, rule={"_target_": f"{__name__}.run_first_price"}, **settings)
    exact = measure_loss(0.8, **settings)
    assert (sampled.loss.mean, sampled.utility) == pytest.approx((exact.loss.mean, exact.utility), rel=0.002)


def test_run_lists_several_equilibria_and_reports_the_worst(tmp_path):
    overrides = ["values=discrete", "values.support=[0.9,1.0]", "search=fixed", "search.theta=[0]"]
    result = emdcli.run_experiment(overrides, rule=run_coordination_game, output_directory=tmp_path / "run")
    revenues = result.tables["equilibria"]["revenue"]
    assert result.revenue.mean == pytest.approx(revenues.min()) == pytest.approx(0.4, abs=0.003)
    assert revenues.max() == pytest.approx(0.8, abs=0.003)
    assert "the worst is shown" in result.text
