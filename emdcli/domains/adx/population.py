"""The user segments and campaign targets of the market, which do not depend on θ."""

import itertools
import math
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from emdcli.runtime.arrays import Floats, Ints

MAX_SEGMENTS = 60
"""A set of segments is held as the bits of one integer."""
TOLERANCE = 1e-9
"""Monetary amounts within this tolerance are equal."""
MIN_VALUE, MAX_VALUE = 0.5, 1.5
STEEPNESS, SHIFT = 4.08577, 3.08577
"""A campaign that meets a share z of its reach is worth 2/a · (atan(a z − b) + atan(b)) of its budget."""
MAX_VALUATION_RATIO = 2 / STEEPNESS * (math.pi / 2 + math.atan(SHIFT))


class Population(NamedTuple):
    users: int
    agents: int
    shares: Floats
    supply: Ints
    """By segment: a user's probability of being in it, and the supply that agents plan on."""
    matches: Ints
    matched_share: Floats
    reach: Ints
    """By target: its set of segments, their share of users, and its campaign's reach."""
    valuations: Floats
    """(targets, users won): their valuation by a campaign of value 1."""


def list_segments(attributes: list[list[str]]) -> list[tuple[str, ...]]:
    return list(itertools.product(*attributes))


def list_targets(attributes: list[list[str]]) -> list[tuple[str | None, ...]]:
    """Return every choice of values for two or three attributes, with None for the others."""
    choices = itertools.product(*([*values, None] for values in attributes))
    minimum = min(2, len(attributes))
    return [choice for choice in choices if minimum <= len(choice) - choice.count(None) <= 3]


def build_population(
    users: int, agents: int, attributes: list[list[str]], weights: list[float]
) -> Population:
    # Exact fractions, because rounding error must not push a whole number of users up by one.
    """Return the population of `users` users, whose segments have shares proportional to `weights`."""
    exact = [Fraction(str(weight)) for weight in weights]
    shares = [weight / sum(exact) for weight in exact]
    matching = [
        [i for i, segment in enumerate(list_segments(attributes)) if _is_match(target, segment)]
        for target in list_targets(attributes)
    ]
    matched = [sum(shares[i] for i in members) for members in matching]
    reach = np.array([math.ceil(users * share / agents) for share in matched])
    return Population(
        users,
        agents,
        shares=np.array(shares, dtype=np.float64),
        supply=np.array([math.ceil(users * share) for share in shares]),
        matches=np.array([sum(1 << i for i in members) for members in matching]),
        matched_share=np.array(matched, dtype=np.float64),
        reach=reach,
        valuations=reach[:, None] * _compute_budget_fraction(np.arange(users + 1) / reach[:, None]),
    )


def _compute_budget_fraction(reach_fraction: Floats) -> Floats:
    return 2 / STEEPNESS * (np.arctan(STEEPNESS * reach_fraction - SHIFT) + np.arctan(SHIFT))


def _is_match(target: tuple[str | None, ...], segment: tuple[str, ...]) -> bool:
    return all(expected in (None, value) for expected, value in zip(target, segment, strict=True))
