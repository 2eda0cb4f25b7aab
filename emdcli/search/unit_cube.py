"""The mapping between a design space and the unit cube, on which surrogate models are defined."""

import math
from collections.abc import Sequence

import numpy as np

from emdcli.games.design_space import Coordinate, DesignSpace, Parameter, Theta
from emdcli.runtime.arrays import Floats
from emdcli.runtime.errors import require_input
from emdcli.search.protocols import EMPTY_SPACE_MESSAGE

RESOLUTION_DIGITS = 5
"""A real parameter's step is the power of ten nearest to 10⁻⁵ of its range."""


class UnitCubeTransform:
    """One axis per parameter. An axis with finitely many values has them at the centres of equal cells."""

    def __init__(self, space: DesignSpace) -> None:
        require_input(space.count_grid_points(1) > 0, EMPTY_SPACE_MESSAGE)
        self._parameters = space.parameters
        self.axis_count = len(space.parameters)
        self.level_counts = np.array([_count_levels(parameter) for parameter in space.parameters])
        """The number of values on each axis; 0 if it is continuous."""
        self.is_categorical = np.array(
            [parameter.kind == "categorical" for parameter in space.parameters], dtype=np.bool_
        )
        self.designs = space.designs or ()
        self.listed_points = (
            np.array([self.encode_design(theta) for theta in self.designs]) if self.designs else None
        )
        """The only points that can be measured, (designs, axes), if the domain lists them."""
        self.size = len(self.designs) or math.prod(self.level_counts.tolist()) or math.inf
        """An upper bound on the number of distinct designs."""

    def encode_design(self, theta: Theta) -> Floats:
        """Return the point (axes,) of `theta`."""
        return np.array([_encode_value(p, value) for p, value in zip(self._parameters, theta, strict=True)])

    def decode_point(self, point: Floats) -> Theta:
        """Return the design nearest to `point` (axes,)."""
        if self.listed_points is not None:
            return self.designs[int(self.compute_distances(point, self.listed_points).argmin())]
        return tuple(
            _decode_position(p, position)
            for p, position in zip(self._parameters, point.tolist(), strict=True)
        )

    def snap_points(self, points: Floats) -> Floats:
        """Clip `points` (..., axes) to the cube, and round discrete axes to their cell centres."""
        clipped = points.clip(0, 1)
        cell_counts = np.maximum(self.level_counts, 1)
        return np.where(
            self.level_counts > 0,
            (np.minimum(clipped * cell_counts // 1, cell_counts - 1) + 0.5) / cell_counts,
            clipped,
        )

    def compute_squared_differences(self, first: Floats, second: Floats) -> Floats:
        """Return (axes, m, n) for `first` (m, axes) and `second` (n, axes). Distinct categories give 1."""
        differences = np.ascontiguousarray(first.T)[:, :, None] - np.ascontiguousarray(second.T)[:, None, :]
        differences *= differences
        differences[self.is_categorical] = differences[self.is_categorical] > 0
        return differences

    def compute_distances(self, point: Floats, others: Floats) -> Floats:
        """Return the Euclidean distances (n,) from `point` (axes,) to `others` (n, axes)."""
        return np.sqrt(self.compute_squared_differences(point[None], others).sum(axis=0)[0])

    def perturb_points(self, centres: Floats, std: Floats | float, rng: np.random.Generator) -> Floats:
        """Return `centres` (n, axes) with Gaussian noise of `std` on a random nonempty subset of the axes.

        A selected categorical axis is resampled uniformly.
        """
        # Steps shorter than a cell would never leave it.
        std = np.maximum(std, np.where(self.level_counts > 0, 0.6 / np.maximum(self.level_counts, 1), 0))
        moved = centres + std * rng.standard_normal(centres.shape)
        moved[:, self.is_categorical] = rng.random((len(centres), self.is_categorical.sum()))
        ranks = rng.random(centres.shape)
        threshold = np.maximum(rng.random((len(centres), 1)), ranks.min(axis=1, keepdims=True))
        return self.snap_points(np.where(ranks <= threshold, moved, centres))

    def from_codes(self, codes: Sequence[float]) -> Floats:
        """Return the point for scikit-optimize's `codes`: level indices if discrete, else positions."""
        return np.where(self.level_counts > 0, np.add(codes, 0.5) / np.maximum(self.level_counts, 1), codes)

    def to_codes(self, point: Floats) -> list[float]:
        """Invert `from_codes`."""
        return [
            int(x * n) if n else x for x, n in zip(point.tolist(), self.level_counts.tolist(), strict=True)
        ]


def _count_levels(parameter: Parameter) -> int:
    if parameter.kind == "categorical":
        return len(parameter.choices)
    if parameter.kind == "integer":
        return math.floor(parameter.high) - math.ceil(parameter.low) + 1
    return int(parameter.low == parameter.high)


def _encode_value(parameter: Parameter, value: Coordinate) -> float:
    if parameter.kind == "categorical":
        return (parameter.choices.index(value) + 0.5) / _count_levels(parameter)
    if parameter.kind == "integer":
        return (int(value) - math.ceil(parameter.low) + 0.5) / _count_levels(parameter)
    width = parameter.high - parameter.low
    return (float(value) - parameter.low) / width if width else 0.5


def _decode_position(parameter: Parameter, position: float) -> Coordinate:
    if parameter.kind == "real":
        return _decode_real_position(float(parameter.low), float(parameter.high), position)
    level_count = _count_levels(parameter)
    level = min(int(position * level_count), level_count - 1)
    return parameter.choices[level] if parameter.kind == "categorical" else math.ceil(parameter.low) + level


def _decode_real_position(low: float, high: float, position: float) -> float:
    """Round to a decimal step, so that a design prints exactly in a few digits. Bounds are not rounded."""
    if low == high or not 0 < position < 1:
        return high if position >= 1 else low
    digit_count = round(RESOLUTION_DIGITS - math.log10(high - low))
    return min(max(round(low + position * (high - low), digit_count) + 0.0, low), high)  # + 0.0 avoids -0.0.
