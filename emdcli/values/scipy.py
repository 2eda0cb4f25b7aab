"""Independent values from any of SciPy's distributions."""

import copy
import math
import sys
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy from scipy import stats

from emdcli.runtime.arrays import Floats
from emdcli.runtime.errors import InputError, require_input
from emdcli.values.base import (
    Tail,
    ValueDistribution,
    ValueDistributionConfig,
    apply_cap,
    broadcast_parameter,
    detect_symmetries,
)

MAX_ATOMS = 100_000
LINEAR_FAMILIES = {"vonmises": "vonmises_line"}
"""A circular family's distribution function exceeds 1 on the real line; its linear version has one period."""
INTEGER_SHAPE_FAMILIES = ("hypergeom",)
"""Their samplers refuse shapes of a floating-point type."""


@dataclass(kw_only=True)
class ScipyValues(ValueDistributionConfig):
    """Each shape, `loc` and `scale` is a number, a list by item, or a list by bidder of lists by item."""

    name: str
    shapes: list[Any] = field(default_factory=list)
    loc: Any = 0.0
    scale: Any = 1.0

    def build_distribution(self, bidder_count: int, item_count: int) -> ValueDistribution:
        family = getattr(stats, LINEAR_FAMILIES.get(self.name, self.name), None)
        if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
            raise InputError(
                f"values.name must be a distribution in scipy.stats, such as lognorm; got {self.name!r}"
            )
        require_input(
            self.name != "poisson_binom",
            "values.name=poisson_binom has a vector as its shape and is not supported; use values=discrete",
        )
        require_input(
            len(self.shapes) == family.numargs,
            f"values.shapes must be [{family.shapes or ''}] for {self.name}; got {self.shapes}",
        )
        parameters = [broadcast_parameter("shapes", shape, bidder_count, item_count) for shape in self.shapes]
        parameters.append(broadcast_parameter("loc", self.loc, bidder_count, item_count))
        continuous = isinstance(family, stats.rv_continuous)
        if continuous:
            parameters.append(broadcast_parameter("scale", self.scale, bidder_count, item_count))
        else:
            require_input(self.scale == 1, f"values.scale does not apply to {self.name}, which is discrete")
        require_input(
            np.isfinite(parameters).all() and not np.isnan(family.support(*parameters)).any(),
            f"{self.name} does not allow values.shapes={self.shapes}, values.loc={self.loc} "
            f"and values.scale={self.scale}",
        )
        return ScipyDistribution(family, parameters, continuous, self.cap)


class ScipyDistribution(ValueDistribution):
    """Negative values count as 0."""

    def __init__(self, family: Any, parameters: list[Floats], continuous: bool, cap: float | None) -> None:
        self.family, self.parameters, self.continuous = family, parameters, continuous
        bottom, top = (np.asarray(end, dtype=np.float64) for end in family.support(*parameters))
        require_input(np.all(top > 0), f"{family.name} with these parameters has no values above 0")
        if cap is None and np.isinf(top).any():
            raise InputError(
                f"{family.name} is unbounded, so values.cap is needed; "
                f"99.9% of values are below {family.ppf(0.999, *parameters).max():.3g}"
            )
        self.low, self.top = np.maximum(bottom, 0.0), top
        self.high = apply_cap(top, self.low, cap)
        self.share_above_cap = max(0.0, float(family.sf(self.high, *parameters).mean()))
        self.symmetric_bidders, self.symmetric_items = detect_symmetries(*parameters)
        self.has_fast_quantile = type(family)._ppf is not stats.rv_continuous._ppf
        negative = float(family.cdf(-1e-12, *parameters).mean())
        if negative > 0:
            self.caveats = (f"{100 * negative:.2g}% of values are negative and count as 0.",)

    def compute_quantiles(self, levels: Floats) -> Floats:
        return np.clip(self.family.ppf(levels, *self.parameters), self.low, self.high)

    def sample_training_values(self, rng: np.random.Generator, count: int) -> Floats:
        # Many families sample far faster than they invert their distribution function.
        shapes: list[Any] = self.parameters[: self.family.numargs]
        loc, *scale = self.parameters[self.family.numargs :]
        if self.family.name in INTEGER_SHAPE_FAMILIES:
            shapes = [shape.astype(np.int64) for shape in shapes]
        # Given loc and scale, `rvs` truncates discrete samples to integers and wraps circular ones.
        standard = self.family.rvs(*shapes, size=(count, *self.low.shape), random_state=rng)
        return np.clip(standard * (scale[0] if scale else 1.0) + loc, self.low, self.high)

    def remove_cap(self) -> Self:
        uncapped = copy.copy(self)
        uncapped.high = self.top
        return uncapped

    def bound_tail(self) -> Tail:
        return self._tail

    @cached_property
    def _tail(self) -> Tail:
        # Some families integrate numerically for each moment, so each distinct distribution is done once.
        columns = np.stack([self.high, self.top, *self.parameters], axis=-1)
        rows, inverse = np.unique(columns.reshape(self.high.size, -1), axis=0, return_inverse=True)
        bounds = np.array([self._bound_one_tail(*row) for row in rows])
        return Tail(*bounds[inverse].T.reshape(2, *self.high.shape))

    def _bound_one_tail(self, high: float, top: float, *parameters: float) -> tuple[float, float]:
        if high == top:
            return 0.0, 0.0
        # A survival function computed as 1 − cdf rounds a small tail to 0.
        probability = max(float(self.family.sf(high, *parameters)), sys.float_info.epsilon)
        range_bound = probability * (top - high)
        with np.errstate(all="ignore"):
            mean, variance = map(float, self.family.stats(*parameters, moments="mv"))
            if not (math.isfinite(mean) and 0 <= variance < math.inf):
                return probability, range_bound
            # Some families return a finite number for a divergent moment. Chebyshev's inequality then fails.
            if self.continuous and not self.family.sf(mean + 1e4 * math.sqrt(variance), *parameters) <= 1e-8:
                return probability, range_bound
        # Cauchy-Schwarz: E[(v − mean) 1{v > high}] ≤ σ √(p (1 − p)).
        moment_bound = math.sqrt(variance * probability * (1 - probability)) + (mean - high) * probability
        return probability, min(range_bound, max(moment_bound, sys.float_info.epsilon))

    def get_atoms(self, bidder: int, item: int) -> tuple[Floats, Floats] | None:
        low, high = self.low[bidder, item], self.high[bidder, item]
        if self.continuous or high - low > MAX_ATOMS:
            return None
        *shapes, loc = (parameter[bidder, item] for parameter in self.parameters)
        steps = np.arange(np.floor(low - loc), np.ceil(high - loc) + 1)
        cumulative = np.append(self.family.cdf(steps[:-1], *shapes), 1.0)
        probabilities = np.diff(cumulative, prepend=0.0)
        return np.clip(steps + loc, low, high)[probabilities > 0], probabilities[probabilities > 0]
