"""Revenue in equilibrium against closed forms, for U[0, 1] values."""

import pytest
import torch

from emdcli.certification.regret.audit import RegretAudit
from emdcli.certification.regret.equilibrium_revenue import bid_network, deviations, measurement
from emdcli.certification.regret.equilibrium_revenue.game import BayesianGame, BidProfiles, Solution
from emdcli.domains.multi_item import MultiItem
from emdcli.learning.lp.solver import LpMechanismSolver
from emdcli.mechanisms.neural.module_adapter import ModuleAdapter
from emdcli.runtime.context import ExecutionContext
from emdcli.statistics.intervals import Interval
from emdcli.storage.checkpoints import FileCheckpointStore
from emdcli.values.discrete import DiscreteValues
from tests.auctions import train_mechanism

CONTEXT = ExecutionContext(device="cpu")


class SealedBid(torch.nn.Module):
    def __init__(self, bidder_count, item_count, is_first_price):
        super().__init__()
        self.is_first_price = is_first_price

    def forward(self, bids):
        is_highest = (bids == bids.amax(1, keepdim=True)).float()
        allocation = is_highest / is_highest.sum(1, keepdim=True)
        return allocation, (allocation * (bids if self.is_first_price else bids.amin(1, keepdim=True))).sum(2)


class Lottery(torch.nn.Module):
    """Allocates b/n at the price (price_factor · b² + fee)/n. The best bid is v/(2 price_factor)."""

    def __init__(self, bidder_count, item_count, price_factor, fee=0.0):
        super().__init__()
        self.price_factor, self.fee = price_factor, fee

    def forward(self, bids):
        return bids / bids.shape[1], (self.price_factor * bids**2 + self.fee).sum(2) / bids.shape[1]


def make_game(module_class, bidder_count=2, item_count=1, budget_fraction=0.02, **arguments):
    setting = MultiItem(bidders=bidder_count, items=item_count)
    mechanism = ModuleAdapter(setting.shape, model={"_target_": module_class, **arguments})
    return BayesianGame(mechanism=mechanism, setting=setting, budget_fraction=budget_fraction)


def measure_revenue(game, truthful_revenue, context=CONTEXT):
    exact = Interval(truthful_revenue, truthful_revenue, truthful_revenue)
    return measurement.measure_equilibrium_revenue(game, exact, None, 100_000, 0.001, context)


def test_first_price_auction_earns_one_third():
    result = measure_revenue(make_game(SealedBid, budget_fraction=0.2, is_first_price=True), 2 / 3)
    assert result.method == "smoothed_ascent"
    assert result.revenue.mean == pytest.approx(1 / 3, abs=0.01)
    assert result.utility_loss < 0.001


@pytest.mark.parametrize(
    ("module_class", "arguments"), [(SealedBid, {"is_first_price": False}), (Lottery, {"price_factor": 0.5})]
)
@pytest.mark.parametrize("item_count", [1, 4])
def test_truthful_mechanism_keeps_its_revenue(module_class, arguments, item_count):
    result = measure_revenue(make_game(module_class, item_count=item_count, **arguments), 1.0)
    assert result.is_converged
    assert result.revenue == pytest.approx((1, 1, 1), abs=1e-4)


@pytest.mark.parametrize(("bidder_count", "method"), [(1, "best_response"), (3, "gradient_ascent")])
def test_bidders_halve_their_bids_in_a_lottery(bidder_count, method):
    result = measure_revenue(
        make_game(Lottery, bidder_count, 2, 0.1 if bidder_count == 1 else 0.5, price_factor=1.0), 2 / 3
    )
    assert (result.method, result.is_converged) == (method, True)
    assert result.revenue.low < 1 / 6 < result.revenue.high < result.revenue.low + 0.07


@pytest.mark.parametrize(("bidder_count", "method"), [(1, "best_response"), (2, "fictitious_play")])
def test_bidders_abstain_below_an_entry_fee(bidder_count, method):
    # Utility is v²/2 − 1/8, so values above 1/2 enter, and pay v²/2 + 1/8.
    result = measure_revenue(make_game(Lottery, bidder_count, 1, 0.05, price_factor=0.5, fee=1 / 8), 7 / 24)
    assert (result.method, result.is_converged) == (method, True)
    assert result.revenue.low < 7 / 48 + 1 / 16 < result.revenue.high < 0.23


@pytest.mark.parametrize(("bid_scale", "expected_loss"), [(1.0, 1 / 12), (0.6, 1 / 180), (0.5, 0.0)])
def test_deviation_search_finds_the_first_price_utility_loss(bid_scale, expected_loss):
    # Against bids s·v with s ≥ 1/2, the best bid is v/2, with expected utility 1/(12 s) against (1 − s)/3.
    def compute_bids(values):
        return BidProfiles.from_bids(bid_scale * values)

    game = make_game(SealedBid, budget_fraction=0.5, is_first_price=True)
    loss = deviations.measure_utility_loss(game, Solution(compute_bids, compute_bids, 0), CONTEXT)
    assert loss.mean == pytest.approx(expected_loss, rel=0.25, abs=4e-4)
    assert not (loss.is_within_tolerance and expected_loss)


@pytest.mark.parametrize("rounding", ["down", "middle"])
def test_binned_program_earns_no_more_than_myerson(rounding):
    setting = MultiItem(bidders=2, items=1)
    mechanism, _ = train_mechanism(LpMechanismSolver(bins=4, rounding=rounding), setting)
    certificate = RegretAudit(samples=20, revenue_samples=50_000).certify_mechanism(
        mechanism, setting, CONTEXT
    )
    result = certificate.equilibrium_revenue
    assert (result.method, result.is_converged) == ("fictitious_play", True)
    assert 0.35 < result.revenue.low < 5 / 12
    assert (certificate.revenue.low > 5 / 12) == (rounding == "middle")


def test_program_on_discrete_values_keeps_its_revenue():
    setting = MultiItem(bidders=2, items=2, values=DiscreteValues())
    mechanism, _ = train_mechanism(LpMechanismSolver(), setting)
    certificate = RegretAudit(samples=4, revenue_samples=500).certify_mechanism(mechanism, setting, CONTEXT)
    assert certificate.equilibrium_revenue.is_converged
    assert certificate.equilibrium_revenue.revenue == certificate.revenue


def test_result_is_independent_of_workers_and_resumes_from_checkpoints(tmp_path, monkeypatch):
    game = make_game(Lottery, price_factor=0.6, budget_fraction=0.05)
    stored = ExecutionContext(device="cpu", worker_count=2, store=FileCheckpointStore(tmp_path))
    expected = measure_revenue(game, 0.2)
    assert measure_revenue(game, 0.2, stored) == expected
    monkeypatch.delattr(bid_network, "_train_stage")
    monkeypatch.delattr(deviations, "DeviationSearch")
    monkeypatch.delattr(measurement, "_compute_revenues")
    assert measure_revenue(game, 0.2, stored) == expected


def test_unconverged_solve_is_not_called_an_equilibrium():
    game = make_game(SealedBid, item_count=4, is_first_price=True)
    certificate = RegretAudit(samples=2, revenue_samples=50).certify_mechanism(
        game.mechanism, game.setting, CONTEXT
    )
    assert certificate.to_summary()["equilibrium_revenue"]["converged"] is False
    assert "did not converge" in certificate.warnings[0]
    assert "leaves out the solver's error" in certificate.guarantees[0]
    assert not any("evenue in equilibrium" in sentence for sentence in certificate.guarantees)


@pytest.mark.parametrize(
    ("is_enabled", "is_independent", "reason"),
    [(False, True, "equilibrium=false"), (True, False, "correlated")],
)
def test_omitted_measurement_is_null_with_its_reason(is_enabled, is_independent, reason):
    game = make_game(Lottery, price_factor=1.0)
    game.setting.item_values.independent = is_independent
    audit = RegretAudit(samples=2, revenue_samples=50, equilibrium=is_enabled)
    certificate = audit.certify_mechanism(game.mechanism, game.setting, CONTEXT)
    assert certificate.to_summary()["equilibrium_revenue"] is None
    assert reason in certificate.to_summary()["equilibrium_revenue_reason"]
    assert reason in certificate.guarantees[0]
