"""Helpers shared by the tests of auctions."""

import torch

from emdcli.mechanisms.feasibility import compute_constraint_violations
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.random_streams import RandomStream


def train_mechanism(search, setting, context=None):
    """Build and fit a mechanism; return it with its `TrainingResult`."""
    context = context or ExecutionContext()
    mechanism = search.build_mechanism(setting, context)
    return mechanism, search.fit_mechanism(mechanism, setting, context)


def sample_held_out_profiles(setting, count=200_000):
    profiles = setting.draw_profiles(RandomStream(0, held_out=True).take_slice(count))
    return torch.tensor(profiles, dtype=torch.float32)


def compute_max_violation(shape, allocation):
    """Return the largest violation of any feasibility constraint."""
    return max(compute_constraint_violations(shape, allocation).values())
