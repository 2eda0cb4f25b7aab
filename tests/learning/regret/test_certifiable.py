import pytest
import torch

from emdcli.domains.multi_item import MultiItem
from emdcli.learning.regret.certifiable import CertifiableSearch, _normalize_units, compute_instability
from emdcli.mechanisms.base import compute_utilities
from emdcli.mechanisms.certifiable import sparsemax
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import InputError
from emdcli.storage.checkpoints import FileCheckpointStore
from emdcli.values.uniform import UniformValues
from tests.auctions import train_mechanism

SETTING = MultiItem(bidders=1, items=2)
VALUES = torch.rand(4000, 1, 2, generator=torch.Generator().manual_seed(0))


def train_network(setting=SETTING, context=None, **options):
    network, _ = train_mechanism(
        CertifiableSearch(**{"hidden": [16, 16], "steps": 60} | options), setting, context
    )
    return network.requires_grad_(False)


def test_sparsemax_is_the_nearest_point_of_the_simplex():
    scores = torch.tensor([[0.9, 0.4, -3.0], [0.0, 0.0, 0.0], [1e8, 5.0, 0.0]])
    expected = torch.tensor([[0.75, 0.25, 0], [1 / 3, 1 / 3, 1 / 3], [1, 0, 0]])
    torch.testing.assert_close(sparsemax(scores, 1), expected)


def test_training_approaches_the_optimum_and_preserves_ir():
    allocation, payments = train_network(steps=600)(VALUES)
    assert payments.mean() > 0.5
    assert compute_utilities(VALUES, allocation, payments).min() >= -1e-6


@pytest.mark.parametrize("payment", ["fraction", "linear"])
def test_folding_the_normalization_into_the_weights_preserves_outputs(payment):
    setting = MultiItem(bidders=2, items=2, values=UniformValues(low=[400, 400], high=[1600, 700]))
    network = CertifiableSearch(payment=payment).build_mechanism(setting, ExecutionContext())
    bids = torch.lerp(network.low, network.high, VALUES.reshape(-1, 2, 2))
    with _normalize_units(network):
        normalized_outcome = network(bids)
    torch.testing.assert_close(network(bids), normalized_outcome, atol=1e-3, rtol=1e-4)
    assert normalized_outcome[1].std() > 10


def test_ir_penalty_reduces_violations():
    def compute_ir_violation(weight):
        outcome = train_network(payment="linear", ir_penalty=weight)(VALUES)
        return (-compute_utilities(VALUES, *outcome)).relu().mean()

    assert compute_ir_violation(20.0) < compute_ir_violation(0.0) / 10


def test_distillation_matches_the_teacher_and_resumes_to_the_same_weights(tmp_path):
    teacher, undistilled = train_network(), train_network(payment="linear")
    student, resumed = (
        train_network(
            context=ExecutionContext(store=FileCheckpointStore(tmp_path)), payment="linear", distill=100.0
        )
        for _ in range(2)
    )
    student_error, undistilled_error = (
        (network(VALUES)[0] - teacher(VALUES)[0]).square().mean() for network in (student, undistilled)
    )
    assert student_error < undistilled_error / 2
    torch.testing.assert_close(resumed.state_dict(), student.state_dict(), atol=0, rtol=0)


def test_stability_regulariser_reduces_unstable_units():
    def count_unstable_units(network):
        inputs = network.trunk[0](VALUES.flatten(1))
        return ((inputs.amin(0) < 0) & (inputs.amax(0) > 0)).sum()

    assert count_unstable_units(train_network(stability=0.05)) < count_unstable_units(train_network())


def test_stable_unit_has_instability_minus_one():
    network = CertifiableSearch(hidden=[5]).build_mechanism(SETTING, ExecutionContext()).requires_grad_(False)
    network.trunk[0].bias.fill_(50)
    with _normalize_units(network):
        assert compute_instability(network, VALUES[:3], 0).item() == pytest.approx(-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"payment": "flat"}, "search.payment"),
        ({"distill": 1.0}, "payment=linear"),
        ({"stability": -1}, "stability"),
    ],
)
def test_invalid_options_are_rejected(options, message):
    with pytest.raises(InputError, match=message):
        CertifiableSearch(**options)


def test_unit_demand_error_suggests_regretnet():
    with pytest.raises(InputError, match="use search=regretnet"):
        CertifiableSearch().build_mechanism(MultiItem(bidders=2, items=2, demand="unit"), ExecutionContext())
