"""A stored forward pass of a user's network, which a resumed run replays to detect an edited class."""

import numpy as np
import torch

from emdcli.mechanisms.base import Mechanism
from emdcli.runtime.arrays import Floats
from emdcli.runtime.checkpoint_store import CheckpointStore
from emdcli.runtime.replay_errors import ReplayMismatch

SNAPSHOT, WEIGHT_PREFIX = "forward_pass", "weights."
PROFILE_COUNT = 256
TOLERANCE = 1e-4
"""Relative to the largest output; float32 kernels differ between machines."""


def save_forward_pass(mechanism: Mechanism, store: CheckpointStore) -> None:
    """Store the weights of `mechanism`, which is on the CPU, and its outputs on fixed bids."""
    weights = {WEIGHT_PREFIX + name: tensor.numpy() for name, tensor in mechanism.state_dict().items()}
    store.save_snapshot(SNAPSHOT, weights | _compute_outputs(mechanism))


def verify_forward_pass(mechanism: Mechanism, store: CheckpointStore) -> None:
    """Raise ReplayMismatch unless the stored weights give the stored outputs. `mechanism` is unchanged."""
    if (stored := store.load_snapshot(SNAPSHOT)) is None:
        return
    original = {name: tensor.clone() for name, tensor in mechanism.state_dict().items()}
    weights = {
        name.removeprefix(WEIGHT_PREFIX): torch.from_numpy(array)
        for name, array in stored.items()
        if name.startswith(WEIGHT_PREFIX)
    }
    if {name: w.shape for name, w in weights.items()} != {name: w.shape for name, w in original.items()}:
        raise ReplayMismatch("network", "its parameters have other names or shapes")
    mechanism.load_state_dict(weights)
    outputs = _compute_outputs(mechanism)
    mechanism.load_state_dict(original)
    for name, output in outputs.items():
        if not np.allclose(output, stored[name], rtol=0, atol=TOLERANCE * np.abs(stored[name]).max()):
            raise ReplayMismatch("network", f"the stored weights and bids give different {name}")


def _compute_outputs(mechanism: Mechanism) -> dict[str, Floats]:
    shape, was_training = mechanism.shape, mechanism.training
    bids = np.random.default_rng(0).uniform(shape.low, shape.high, (PROFILE_COUNT, *shape.high.shape))
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        allocations, payments = mechanism.eval()(torch.tensor(bids, dtype=torch.float32))
    mechanism.train(was_training)
    return {"allocations": allocations.numpy(), "payments": payments.numpy()}
