"""The Vickrey-Clarke-Groves auction's revenue, for every demand type."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.feasibility import enumerate_assignments
from emdcli.mechanisms.second_price import compute_second_price_outcome
from emdcli.runtime.arrays import Floats

MAX_ENUMERATED_ASSIGNMENTS = 256
"""Up to this count, enumeration is faster than solving a matching per profile."""
BLOCK_SIZE = 1024


def compute_vcg_revenue(shape: AuctionShape, profiles: Floats) -> Floats:
    """Return the sum of the bidders' externalities at each of `profiles` (count, bidders, goods)."""
    if shape.demand_type.is_additive:
        return compute_second_price_outcome(profiles)[1].sum(1)
    revenue = (1 - shape.bidder_count) * _compute_max_welfare(shape, profiles)
    for opponent_mask in 1 - np.eye(shape.bidder_count):
        revenue += _compute_max_welfare(shape, profiles * opponent_mask[:, None])
    return revenue.clip(min=0)


def _compute_max_welfare(shape: AuctionShape, profiles: Floats) -> Floats:
    if (
        shape.demand_type.has_bundles
        or (shape.bidder_count + 1) ** shape.item_count <= MAX_ENUMERATED_ASSIGNMENTS
    ):
        assignments = enumerate_assignments(shape).reshape(-1, shape.low.size).T
        blocks = np.split(profiles.reshape(len(profiles), -1), range(BLOCK_SIZE, len(profiles), BLOCK_SIZE))
        return np.concatenate([(block @ assignments).max(1) for block in blocks])
    # A bidder with capacity k is equivalent to k unit-demand bidders.
    value_matrices = (profile.repeat(shape.k, axis=0) for profile in profiles)
    return np.array([values[linear_sum_assignment(values, maximize=True)].sum() for values in value_matrices])
