"""Uniformly random designs, without replacement."""

import itertools
import math

import numpy as np

from emdcli.games.design_space import Theta
from emdcli.search.unit_cube import UnitCubeTransform

MAX_REJECTIONS = 1000
MAX_ENUMERATED_DESIGNS = 2_000_000
"""Twice the largest budget. A larger space is at least half unmeasured, so rejection sampling succeeds."""


def sample_new_design(
    cube: UnitCubeTransform, measured: set[Theta], rng: np.random.Generator
) -> Theta | None:
    """Return a uniform design of `cube` that is not in `measured`, or None if the space is exhausted.

    `cube.size` is only an upper bound: a narrow real range holds few floating-point numbers.
    """
    # RandomState gives the numbers of scikit-optimize's `Space.rvs`, which saved runs were started with.
    state = np.random.RandomState(rng.bit_generator)
    for _ in range(MAX_REJECTIONS):
        if cube.designs:
            theta = cube.designs[rng.integers(len(cube.designs))]
        else:
            axes = zip(cube.level_counts.tolist(), cube.is_categorical, strict=True)
            theta = cube.decode_point(cube.from_codes([_sample_code(*axis, state) for axis in axes]))
        if theta not in measured:
            return theta
    if cube.size > MAX_ENUMERATED_DESIGNS:
        return None
    codes = itertools.product(*map(range, cube.level_counts.tolist()))
    designs = cube.designs or (cube.decode_point(cube.from_codes(code)) for code in codes)
    unmeasured = [theta for theta in designs if theta not in measured]
    return unmeasured[rng.integers(len(unmeasured))] if unmeasured else None


def _sample_code(level_count: int, is_unordered: bool, state: np.random.RandomState) -> float:
    if is_unordered or level_count == 1:
        return int(state.random_sample() * level_count)
    if level_count:
        return int(state.randint(level_count, dtype=np.int64))
    return state.random_sample() * math.nextafter(1, 2)
