"""The moments of every deviation gain, without forming its samples."""

import numpy as np

from emdcli.games.role_profiles import RoleProfileIndex, list_strategy_pairs
from emdcli.runtime.arrays import Floats
from emdcli.statistics.moments import Moments

MAX_BLOCK_ELEMENTS = 500_000
CANCELLATION_ERROR = 2.0**-48
"""A squared deviation below this fraction of those of its two utilities is rounding error."""


def compute_gain_moments(profiles: RoleProfileIndex, means: Floats, residuals: Floats) -> Moments:
    """Return the moments (edges,) of the paired differences of utilities.

    A role of k strategies has (k - 1) / 2 edges per payoff entry. Their squared deviations follow from one
    Gram matrix per opponent profile, so memory traffic per draw is linear in the entries.

    Args:
        means: the mean utilities (entries,).
        residuals: the samples minus `means`, (entries, draws).
    """
    draw_count, blocks = residuals.shape[1], [np.empty(0)]
    for indices in profiles.payoff_indices:
        strategy_count = indices.shape[1]
        tails, heads = list_strategy_pairs(strategy_count)
        block_size = max(1, MAX_BLOCK_ELEMENTS // (strategy_count * max(draw_count, strategy_count)))
        for start in range(0, len(indices) if strategy_count > 1 else 0, block_size):
            samples = residuals[indices[start : start + block_size]]
            gram = samples @ samples.swapaxes(1, 2)
            diagonal = gram.diagonal(axis1=1, axis2=2)
            totals = diagonal[:, tails] + diagonal[:, heads]
            squares = totals - 2 * gram[:, tails, heads]
            blocks.append(np.where(squares > CANCELLATION_ERROR * totals, squares, 0.0).ravel())
    gains = means[profiles.edge_heads] - means[profiles.edge_tails]
    return Moments(np.full(len(gains), float(draw_count)), gains, np.concatenate(blocks))
