import numpy as np
import pytest
import torch

from emdcli.domains.multi_item import MultiItem
from emdcli.learning.training_loop import TrainingCurve
from emdcli.learning.truthful import tariff_samples
from emdcli.learning.truthful.assignment import AssignmentSearch
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import InputError
from emdcli.storage import checkpoints
from emdcli.values.uniform import UniformValues
from tests.auctions import train_mechanism


@pytest.fixture(autouse=True)
def reduce_sample_sizes(monkeypatch):
    monkeypatch.setattr(tariff_samples, "VALIDATION_VALUES", 2**16)


@pytest.mark.parametrize("unit", [1e-3, 1e4])
def test_one_unit_demand_bidder_gets_the_optimal_prices_in_any_unit(unit):
    setting = MultiItem(bidders=1, demand="unit", values=UniformValues(high=unit))
    mechanism, _ = train_mechanism(AssignmentSearch(steps=150), setting)
    np.testing.assert_allclose(mechanism.reserves, unit / 3**0.5, rtol=0.03)


def test_welfare_weight_lowers_the_reserve_to_the_closed_form():
    setting = MultiItem(items=1, demand="unit", welfare_weight=2)
    np.testing.assert_allclose(
        train_mechanism(AssignmentSearch(steps=150), setting)[0].reserves, 0.25, atol=0.03
    )


def test_vcg_is_returned_for_welfare_and_when_training_fails():
    welfare = train_mechanism(AssignmentSearch(), MultiItem(demand="unit", objective="welfare"))[0]
    diverged = train_mechanism(
        AssignmentSearch(steps=2, learning_rate=1e4), MultiItem(bidders=9, demand="unit")
    )[0]
    assert not welfare.reserves.any() and not diverged.reserves.any()


def test_interrupted_run_resumes_to_the_same_rule(tmp_path, monkeypatch):
    search, setting = (
        AssignmentSearch(steps=8),
        MultiItem(demand="unit", values=UniformValues(high=[[1], [3]])),
    )
    expected = train_mechanism(search, setting)[0].state_dict()
    context, add_metrics = (
        ExecutionContext(store=checkpoints.FileCheckpointStore(tmp_path)),
        TrainingCurve.add_metrics,
    )

    def interrupt_at_step_5(curve, metrics):
        if curve.step_count == 5:
            raise KeyboardInterrupt
        add_metrics(curve, metrics)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "SNAPSHOT_SECONDS", 0)
        patch.setattr(TrainingCurve, "add_metrics", interrupt_at_step_5)
        train_mechanism(search, setting, context)
    torch.testing.assert_close(
        train_mechanism(search, setting, context)[0].state_dict(), expected, rtol=0, atol=0
    )


def test_bids_for_bundles_are_rejected():
    with pytest.raises(InputError, match="use search=ama"):
        train_mechanism(AssignmentSearch(), MultiItem(demand="combinatorial"))
