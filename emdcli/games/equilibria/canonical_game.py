"""A canonical form of a game that has the same Nash equilibria.

It does not depend on a role's unit or origin of utility, on rounding errors in the payoffs, or on the payoffs
of a strategy that another pure strategy strictly dominates.
"""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from emdcli.games.role_profiles import enumerate_counts
from emdcli.games.roles import RoleStructure
from emdcli.runtime.arrays import Bools, Floats

RELATIVE_ROUNDING_ERROR = 2.0**-48
"""Two payoffs are tied if they differ by at most this fraction of the sum of their magnitudes."""


@dataclass(frozen=True)
class CanonicalGame:
    structure: RoleStructure
    """The subgame that survives iterated elimination of strictly dominated strategies."""
    strategy_mask: Bools
    """The subgame's strategies among those of the original game."""
    payoffs: list[Floats]
    """For each role, as in `RoleProfileIndex.get_payoff_tensors`; a best response has payoff 0."""

    def expand_mixtures(self, mixtures: Floats) -> Floats:
        """Convert `mixtures` (..., subgame strategies) to the strategy indices of the original game."""
        expanded = np.zeros((*mixtures.shape[:-1], len(self.strategy_mask)))
        expanded[..., self.strategy_mask] = mixtures
        return expanded


def canonicalize_game(structure: RoleStructure, payoffs: list[Floats]) -> CanonicalGame:
    """Return the canonical form of the game with the payoff tensors `payoffs`."""
    strategy_mask = np.ones(structure.strategy_count, bool)
    while not (mask := np.concatenate([_find_undominated(tensor) for tensor in payoffs])).all():
        payoffs = restrict_payoffs(structure, payoffs, mask)
        structure = structure.restrict_strategies(mask)
        strategy_mask[np.flatnonzero(strategy_mask)] = mask
    return CanonicalGame(
        structure, strategy_mask, [-_compute_canonical_regrets(tensor) for tensor in payoffs]
    )


def restrict_payoffs(structure: RoleStructure, payoffs: list[Floats], mask: Bools) -> list[Floats]:
    """Return the payoff tensors of the subgame whose strategies are selected by `mask`."""
    restricted = []
    for role_index, tensor in enumerate(payoffs):
        for axis, (role, strategies) in enumerate(
            zip(structure.roles, structure.strategy_slices, strict=True)
        ):
            counts = enumerate_counts(role.player_count - (axis == role_index), role.strategy_count)
            tensor = tensor.compress(counts @ ~mask[strategies] == 0, axis=axis)
        restricted.append(tensor[..., mask[structure.strategy_slices[role_index]]])
    return restricted


def _find_undominated(tensor: Floats) -> Bools:
    payoffs = tensor.reshape(-1, tensor.shape[-1]).T
    errors = RELATIVE_ROUNDING_ERROR * np.abs(payoffs)
    lower = payoffs - errors
    return np.array([not (lower > upper).all(axis=1).any() for upper in payoffs + errors])


def _compute_canonical_regrets(tensor: Floats) -> Floats:
    """Return the loss against a best response, with values that differ only by rounding made equal."""
    best = tensor.max(axis=-1, keepdims=True)
    regrets = np.append(0.0, best - tensor)
    errors = np.append(0.0, RELATIVE_ROUNDING_ERROR * (np.abs(best) + np.abs(tensor)))
    regrets[regrets <= errors] = 0
    errors[regrets == 0] = 0
    order = np.argsort(regrets)
    regrets, errors = regrets[order], errors[order]
    is_distinct = np.append(True, regrets[1:] - regrets[:-1] > errors[1:] + errors[:-1])
    starts = np.flatnonzero(is_distinct)
    values, errors = regrets[starts], np.maximum.reduceat(errors, starts)
    if len(values) > 1:
        values[1:] = _scale_to_integers(values[1:], errors[1:])
    regrets[order] = values[np.cumsum(is_distinct) - 1]
    return regrets[1:].reshape(tensor.shape)


def _scale_to_integers(values: Floats, errors: Floats) -> Floats:
    """Divide positive, ascending `values` by their greatest common divisor, if one exists within `errors`.

    This restores linear relations such as 0.1 + 0.2 = 0.3, which decide whether a game is degenerate.
    Otherwise `values` is returned unchanged.
    """
    ratios = values / values[0]
    ratio_errors = ratios * (errors / values + errors[0] / values[0])
    while (is_fractional := np.abs(ratios - np.rint(ratios)) > ratio_errors).any():
        index = is_fractional.argmax()
        # With larger denominators, some fraction would lie within the error of any real number.
        max_denominator = max(1, math.isqrt(int(0.1 / ratio_errors[index])))
        fraction = Fraction(ratios[index]).limit_denominator(max_denominator)
        if fraction.denominator == 1 or abs(fraction - ratios[index]) > ratio_errors[index]:
            return values
        ratios, ratio_errors = ratios * fraction.denominator, ratio_errors * fraction.denominator
    # Rounding may move a value by its own error only; an inexact divisor must not distort the larger values.
    integers = np.rint(ratios)
    is_consistent = ((values - errors) / integers).max() <= ((values + errors) / integers).min()
    return integers if is_consistent else values
