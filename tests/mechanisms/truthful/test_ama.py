import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from emdcli.domains.multi_item import MultiItem
from emdcli.learning.truthful.ama import VARIANTS, AmaSearch
from emdcli.mechanisms.base import compute_utilities
from emdcli.mechanisms.feasibility import enumerate_assignments
from emdcli.mechanisms.truthful.ama import AffineMaximiser
from emdcli.mechanisms.truthful.vcg import compute_vcg_revenue
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import InputError
from emdcli.values.uniform import UniformValues
from tests.auctions import compute_max_violation

SETTINGS = [
    MultiItem(bidders=1, items=3),
    MultiItem(bidders=1, demand="exactly"),
    MultiItem(bidders=3, values=UniformValues(low=1, high=[2, 3])),
    MultiItem(items=3, demand="unit"),
    MultiItem(items=3, demand="at_most", k=2),
    MultiItem(items=4, demand="exactly", k=2),
    MultiItem(demand="combinatorial", values=UniformValues(low=1, high=2, bundle=1)),
]


@pytest.mark.parametrize("setting", SETTINGS)
@given(variant=st.sampled_from(VARIANTS), seed=st.integers(0, 999))
def test_any_parameters_are_feasible_ir_and_truthful(setting, variant, seed):
    generator = torch.Generator().manual_seed(seed)
    mechanism = AmaSearch(variant=variant).build_mechanism(setting, ExecutionContext(seed=seed))
    mechanism.log_weights.normal_(generator=generator)
    values, misreports = mechanism.low + 2 * torch.rand(2, 200, *mechanism.low.shape, generator=generator)
    allocation, payments = mechanism(values)
    assert compute_max_violation(setting.shape, allocation) <= 1e-6
    assert payments.min() >= 0 and compute_utilities(values, allocation, payments).min() >= -1e-6

    values = torch.minimum(values, mechanism.high)
    misreports[:, 1:] = values[:, 1:]
    gains = compute_utilities(values, *mechanism(misreports)) - compute_utilities(
        values, allocation, payments
    )
    assert gains[:, 0].max() <= 2e-6


@pytest.mark.parametrize("setting", SETTINGS)
def test_affine_maximiser_without_boosts_equals_vcg(setting):
    assignments = torch.tensor(enumerate_assignments(setting.shape), dtype=torch.float32)
    mechanism = AffineMaximiser(setting.shape, len(assignments))
    mechanism.menu.copy_(assignments)
    profiles = setting.sample_training_profiles(np.random.default_rng(0), 100)
    revenue = mechanism(torch.tensor(profiles, dtype=torch.float32))[1].sum(1)
    assert revenue.numpy() == pytest.approx(compute_vcg_revenue(setting.shape, profiles), abs=1e-5)


@pytest.mark.parametrize(
    "bids", [torch.full((1, 2, 2), -0.1), torch.full((1, 2, 2), torch.nan), torch.ones(2, 2)]
)
def test_low_nan_or_wrongly_shaped_bids_are_rejected(bids):
    with pytest.raises(InputError):
        AffineMaximiser(MultiItem().shape, 3)(bids)
