"""Check that a mechanism is a fixed function of one profile, which every interval and proof relies on."""

import pickle
import random

import numpy as np
import torch
from torch import Tensor

from emdcli.mechanisms.base import Mechanism
from emdcli.runtime.errors import require_input

PROBE_COUNT = 512
SINGLE_ROW_COUNT = 16
BATCH_TOLERANCE = 1e-3
"""A relative difference. Matrix products round differently at different batch sizes."""


def generate_probe_bids(mechanism: Mechanism, row_count: int = PROBE_COUNT) -> Tensor:
    """Return seeded bids (row_count, bidders, goods): interior points, faces, corners, ties and extremes."""
    uniform, selector = torch.rand(
        2, row_count, *mechanism.low.shape, generator=torch.Generator().manual_seed(0)
    )
    on_boundary = selector < torch.linspace(-1, 1.5, row_count)[:, None, None]
    fractions = torch.where(on_boundary, uniform.round(), uniform)
    fractions[:3] = torch.tensor([0.0, 1.0, 0.5])[:, None, None]
    return torch.lerp(mechanism.low, mechanism.high, fractions).clamp(mechanism.low, mechanism.high)


def normalise_outcome(mechanism: Mechanism, allocation: Tensor, payments: Tensor) -> Tensor:
    """Return one float64 row per profile: the allocation, then the payments in units of the highest bid."""
    return torch.cat([allocation.flatten(1).double(), payments.double() / mechanism.high.max()], 1)


@torch.no_grad()
def compute_outputs(mechanism: Mechanism, bids: Tensor, batch_size: int) -> Tensor:
    return torch.cat([normalise_outcome(mechanism, *mechanism(batch)) for batch in bids.split(batch_size)])


def compute_fingerprint(mechanism: Mechanism) -> Tensor:
    """Return the outputs at the probe bids, for `require_unchanged`."""
    return compute_outputs(mechanism, generate_probe_bids(mechanism), mechanism.batch_size)


def require_unchanged(mechanism: Mechanism, fingerprint: Tensor) -> None:
    """Raise `InputError` if `mechanism` no longer gives `fingerprint`."""
    require_input(
        torch.allclose(compute_fingerprint(mechanism), fingerprint, rtol=1e-6, atol=1e-6),
        "the network returned different outcomes for the same bids, so it is random or keeps state between "
        "calls; make its output in eval() mode depend on the bids alone",
    )


def require_pure_function(mechanism: Mechanism) -> None:
    """Raise `InputError` if an outcome depends on random numbers, earlier calls or the rest of its batch."""
    generator_states = _serialise_generator_states()
    fingerprint = compute_fingerprint(mechanism)
    require_input(
        generator_states == _serialise_generator_states(),
        "the network draws random numbers in eval() mode; return allocation probabilities and expected "
        "payments instead of samples",
    )
    require_unchanged(mechanism, fingerprint)
    bids = generate_probe_bids(mechanism, mechanism.batch_size)
    expected = compute_outputs(mechanism, bids, len(bids))
    for batch_size, row_count in (
        (1, SINGLE_ROW_COUNT),
        (7, 8 * SINGLE_ROW_COUNT),
        (PROBE_COUNT, PROBE_COUNT),
    ):
        # Interior points only: at a tie, rounding alone may change the winner.
        rows = torch.arange(3, len(bids) // 3).flip(0)[:row_count]
        actual = compute_outputs(mechanism, bids[rows], batch_size)
        matches = torch.isclose(actual, expected[rows], BATCH_TOLERANCE, BATCH_TOLERANCE).all(1)
        require_input(
            (~matches).sum() <= 1,  # One row may lie within rounding of a discontinuity.
            f"the network's outcome for a profile differs between batches of {batch_size} and {len(bids):,}; "
            "make it independent of the batch size and of the other profiles in the batch",
        )


def _serialise_generator_states() -> bytes:
    numpy_state = np.random.get_state()  # noqa: NPY002
    return pickle.dumps((torch.get_rng_state().numpy(), numpy_state, random.getstate()))
