"""Restoration of the ties between utilities that floating-point error in their means has broken."""

import numpy as np

from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.runtime.arrays import Floats
from emdcli.statistics.moments import Moments

MEAN_RELATIVE_ERROR = 2.0**-44
"""The rounding error of a mean, as a fraction of its magnitude plus the standard deviation of its samples."""


def restore_ties(profiles: RoleProfileIndex, utilities: Moments, gains: Moments) -> tuple[Moments, Moments]:
    """Return `utilities` (entries,) and `gains` (edges,), with each difference within rounding error at 0.

    Each error depends on one utility alone, so neither another player's unit nor a large payoff elsewhere
    creates a tie.
    """
    if not profiles.edge_count:
        return utilities, gains
    errors = MEAN_RELATIVE_ERROR * (np.abs(utilities.mean) + np.sqrt(utilities.variance))
    gain_errors = errors[profiles.edge_heads] + errors[profiles.edge_tails]
    is_constant = gains.squared_deviations <= gains.sample_counts * gain_errors**2
    gains = gains._replace(squared_deviations=np.where(is_constant, 0.0, gains.squared_deviations))
    is_tie = np.abs(gains.mean) <= gain_errors
    if not is_tie.any():
        return utilities, gains
    return (
        utilities._replace(mean=_merge_tied_utilities(profiles, utilities.mean, errors)),
        gains._replace(mean=np.where(is_tie, 0.0, gains.mean)),
    )


def _merge_tied_utilities(profiles: RoleProfileIndex, means: Floats, errors: Floats) -> Floats:
    """Give the utilities that tie against the same opponents the value of the lowest one."""
    merged = means.copy()
    for indices in profiles.payoff_indices:
        ordered = np.take_along_axis(indices, np.argsort(means[indices], axis=1), axis=1)
        is_distinct = np.ones(ordered.shape, bool)
        is_distinct[:, 1:] = np.diff(means[ordered]) > errors[ordered[:, 1:]] + errors[ordered[:, :-1]]
        merged[ordered.ravel()] = means[ordered[is_distinct]][np.cumsum(is_distinct) - 1]
    return merged
