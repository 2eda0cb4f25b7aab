"""The network searches, through the trainer that they share."""

import itertools

import pytest
import torch
from torch import nn

from emdcli.certification.optima import find_known_optimum
from emdcli.certification.regret.misreports import estimate_regrets
from emdcli.domains.multi_item import MultiItem
from emdcli.learning.regret.proportionnet import ProportionNetSearch
from emdcli.learning.regret.regretnet import RegretNetSearch
from emdcli.learning.regret.regretnet_paper import AugmentedLagrangianTrainer
from emdcli.learning.regret.sinkhorn import SinkhornSearch
from emdcli.learning.training_loop import TrainingCurve
from emdcli.mechanisms import serialization
from emdcli.mechanisms.base import compute_utilities
from emdcli.mechanisms.fairness import Fairness
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError, InputError
from emdcli.storage import checkpoints
from emdcli.values.uniform import UniformValues
from tests.auctions import sample_held_out_profiles, train_mechanism


@pytest.mark.parametrize(
    ("search", "demand", "distance"),
    [
        (RegretNetSearch, "additive", None),
        (SinkhornSearch, "exactly", None),
        (ProportionNetSearch, "additive", 0),
    ],
)
def test_training_reaches_a_known_optimum_within_its_budget(search, demand, distance):
    setting = MultiItem(bidders=1, demand=demand, values=UniformValues(high=100))
    mechanism, result = train_mechanism(search(steps=250), setting)
    allocation, payments = mechanism(sample_held_out_profiles(setting))
    assert payments.mean() >= 0.99 * find_known_optimum(setting, distance).revenue
    assert (
        estimate_regrets(mechanism, sample_held_out_profiles(setting, 500)).mean()
        <= result.regret_budget
        == 0.1
    )
    assert not result.describe_missed_budget(None)
    if distance is not None:
        assert Fairness.from_mechanism(mechanism).compute_unfairness(allocation).mean() < 0.005


@pytest.mark.parametrize(
    "search", [RegretNetSearch(steps=12), AugmentedLagrangianTrainer(steps=3, profiles=256)]
)
def test_weights_are_invariant_to_the_unit_of_value(search):
    # A power of two keeps even the rounding the same.
    small, large = (
        train_mechanism(search, MultiItem(values=UniformValues(low=unit, high=3 * unit)))[0].state_dict()
        for unit in (1, 128)
    )
    torch.testing.assert_close(small, large, rtol=0, atol=0)


def test_result_describes_a_missed_budget():
    result = train_mechanism(RegretNetSearch(steps=5, regret_budget=1e-7), MultiItem())[1]
    assert "over 1e-07. Raise search.steps (it was 5)" in result.describe_missed_budget(None)[0]
    assert not result.warnings


@pytest.mark.parametrize(
    ("search", "stop"),
    [
        (RegretNetSearch(steps=30), 23),
        (AugmentedLagrangianTrainer(steps=110, profiles=64, batch=8, misreport_steps=1), 104),
    ],
)
def test_interrupted_run_resumes_to_the_same_network(search, stop, tmp_path, monkeypatch):
    uninterrupted, result = train_mechanism(search, MultiItem())
    context, add_metrics, calls = (
        ExecutionContext(store=checkpoints.FileCheckpointStore(tmp_path)),
        TrainingCurve.add_metrics,
        itertools.count(),
    )

    def interrupt_or_add_metrics(*arguments):
        if next(calls) == stop:
            raise KeyboardInterrupt
        return add_metrics(*arguments)

    monkeypatch.setattr(checkpoints, "SNAPSHOT_SECONDS", 0)
    monkeypatch.setattr(TrainingCurve, "add_metrics", interrupt_or_add_metrics)
    with pytest.raises(KeyboardInterrupt):
        train_mechanism(search, MultiItem(), context)
    for _ in range(2):
        resumed, resumed_result = train_mechanism(search, MultiItem(), context)
        torch.testing.assert_close(resumed.state_dict(), uninterrupted.state_dict(), rtol=0, atol=0)
        assert resumed_result.tables["curve"].equals(result.tables["curve"])
        assert resumed_result.training_regret == result.training_regret
    assert next(calls) <= search.steps + 5


def test_augmented_lagrangian_reduces_regret_and_increases_its_multiplier():
    search = AugmentedLagrangianTrainer(
        steps=600, profiles=640, hidden=[32], misreport_steps=3, learning_rate=0.01
    )
    curve = train_mechanism(search, MultiItem(bidders=1))[1].tables["curve"]
    final_metrics = curve.tail(50).mean()
    assert (
        final_metrics["revenue"] > 0.53
        and final_metrics["regret"] < 0.02
        and final_metrics["multiplier"] > search.multiplier
    )


@pytest.mark.parametrize(
    ("search", "high", "sharing"),
    [
        (RegretNetSearch(), 1, "bidders_and_items"),
        (RegretNetSearch(), [1, 1, 1, 2], "bidders"),
        (RegretNetSearch(), [[1], [1], [2]], "none"),
        (ProportionNetSearch(categories=[0, 1, 2]), 1, "bidders_and_items"),
        (ProportionNetSearch(categories=[0, 0, 1]), 1, "none"),
    ],
)
def test_weights_are_shared_only_where_the_setting_is_symmetric(search, high, sharing):
    setting = MultiItem(bidders=3, items=4, values=UniformValues(high=high))
    assert search.build_mechanism(setting, ExecutionContext()).options["sharing"] == sharing


def test_distances_are_read_from_a_matrix_or_features_and_saved(tmp_path):
    setting = MultiItem(items=3)
    (tmp_path / "matrix.csv").write_text("0,0.1,0.2\n0.1,0,0.3\n0.2,0.3,0\n")
    (tmp_path / "users.csv").write_text("user,age,region\na,young,north\nb,young,south\nc,old,south\n")
    search = ProportionNetSearch(distance_path=str(tmp_path / "matrix.csv"))
    serialization.save_mechanism(
        search.build_mechanism(setting, ExecutionContext()), tmp_path / "mechanism.npz"
    )
    loaded = serialization.read_mechanism(tmp_path / "mechanism.npz")
    assert (
        Fairness.from_mechanism(loaded).distances[0][1] == [0.1, 0, 0.3]
        and loaded.options["sharing"] == "bidders"
    )
    features = {"features_path": str(tmp_path / "users.csv"), "features": [["age"], ["age", "region"]]}
    fairness = ProportionNetSearch(distance=0.5, categories=[7, 9], **features).build_fairness(setting)
    assert [matrix[0] for matrix in fairness.distances] == [[0.5, 0.5, 1], [0.5, 0.75, 1]]


class FixedFeeNetwork(nn.Module):
    """Gives each bidder `share` of every item for a learned fee, which may violate IR."""

    def __init__(self, bidders, items, share=0.5, fault=None):
        super().__init__()
        self.fee, self.share, self.fault = nn.Parameter(torch.tensor(0.3)), share, fault

    def forward(self, bids):
        assert bids.max() <= 1
        allocation, payments = torch.full_like(bids, self.share), self.fee.expand(bids.shape[:2])
        faulty = {
            "shape": (allocation, payments.sum(1)),
            "frozen": (allocation, payments.detach()),
            "random": (allocation, payments * torch.rand(len(bids), 1)),
            "later": (allocation + (self.fee != 0.3), payments),
        }
        return faulty.get(self.fault, (allocation, payments))


def test_user_network_receives_scaled_bids_and_learns_ir():
    setting = MultiItem(values=UniformValues(low=100, high=500))
    mechanism, _ = train_mechanism(RegretNetSearch(steps=150, model={"_target_": FixedFeeNetwork}), setting)
    bids = sample_held_out_profiles(setting, 5000)
    allocation, payments = mechanism(bids + 1000 * (bids > 490))
    assert payments.min() > 100 and (compute_utilities(bids, allocation, payments) < 0).float().mean() < 0.04


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ({"share": 0.6}, "oversells an item"),
        ({"fault": "later"}, "oversells an item"),
        ({"fault": "shape"}, "must return an allocation"),
        ({"fault": "frozen"}, "nothing to train"),
        ({"fault": "random"}, "depend on that profile's bids alone"),
        ({"depth": 3}, "cannot build.*depth"),
        ({"_target_": "nowhere.Net"}, "cannot import"),
    ],
)
def test_invalid_user_network_raises_error(model, cause):
    with pytest.raises(EmdError, match=cause):
        train_mechanism(RegretNetSearch(steps=5, model={"_target_": FixedFeeNetwork} | model), MultiItem())


@pytest.mark.parametrize(
    ("search", "options", "cause"),
    [
        (RegretNetSearch, {"regret_budget": -1}, "search.regret_budget"),
        (RegretNetSearch, {"steps": 0}, "search.steps"),
        (RegretNetSearch, {"hidden": [10**6]}, "search.hidden"),
        (RegretNetSearch, {"hidden": [8], "model": {"_target_": FixedFeeNetwork}}, "would not be used"),
        (RegretNetSearch, {"model": {"_target_": None, "width": 3}}, "search.model._target_"),
        (SinkhornSearch, {"temperature": 0}, "search.temperature"),
        (ProportionNetSearch, {"distance": -0.1}, "search.distance"),
        (ProportionNetSearch, {"categories": [0]}, "each of 2 bidders"),
        (ProportionNetSearch, {"features": ["age"]}, "go together"),
        (AugmentedLagrangianTrainer, {"profiles": 10**9}, "search.profiles"),
    ],
)
def test_invalid_options_are_rejected_before_training(search, options, cause):
    with pytest.raises(InputError, match=cause):
        search(**options).build_mechanism(MultiItem(), ExecutionContext())
