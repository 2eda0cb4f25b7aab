import numba
import numpy as np
import pytest
import torch

from emdcli.verification.builder import OpType
from emdcli.verification.kernels import activation_relaxations

ACTIVATIONS = {
    OpType.SIGMOID: torch.sigmoid,
    OpType.SOFTPLUS: lambda x: torch.logaddexp(x, torch.zeros_like(x)),
    OpType.SILU: torch.nn.functional.silu,
}


@numba.njit
def compute_relaxations(op_type, center, radius):
    low, high = center - radius, center + radius
    return (
        activation_relaxations.relax_quadratically(op_type, center, radius),
        activation_relaxations.relax_linearly(op_type, center, low, high),
        activation_relaxations.bound_activation(op_type, low, high),
    )


@pytest.mark.parametrize("op_type", ACTIVATIONS)
def test_relaxations_enclose_activation(op_type):
    offsets = np.linspace(-1, 1, 201)
    for center in np.concatenate([np.linspace(-8, 8, 81), [-800, -40, 40, 800]]):
        for radius in np.geomspace(1e-3, 1e3, 25):
            x = radius * offsets
            exact = ACTIVATIONS[op_type](torch.tensor(center + x)).numpy()
            *relaxations, (lower_bound, upper_bound) = compute_relaxations(int(op_type), center, radius)
            for constant, slope, curvature, error in relaxations:
                assert abs(exact - constant - slope * x - curvature * x**2).max() <= error + 1e-11
            assert lower_bound - 1e-11 <= exact.min() <= exact.max() <= upper_bound + 1e-11
