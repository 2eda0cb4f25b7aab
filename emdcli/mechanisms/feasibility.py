"""Enumeration of feasible assignments, and feasibility checks of allocations."""

import numpy as np
import torch
from torch import Tensor
lazy from scipy.optimize import nnls

from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.demand import MAX_ASSIGNMENTS
from emdcli.runtime.arrays import Floats
from emdcli.runtime.errors import EmdError, require_input

TOLERANCE = 1e-5
"""Covers the rounding error of float32 sums."""
DECOMPOSED_ROW_COUNT = 16


def enumerate_assignments(shape: AuctionShape) -> Floats:
    """Return (assignments, bidders, goods): every feasible deterministic allocation.

    Raises:
        InputError: there are more than `MAX_ASSIGNMENTS`.
    """
    assignments = np.zeros((1, shape.bidder_count, 0), dtype=np.bool_)
    for _ in range(shape.item_count):
        rows, recipients = np.nonzero(assignments.sum(2) < shape.k)
        require_input(
            len(assignments) + len(rows) <= MAX_ASSIGNMENTS,
            f"there are more than {MAX_ASSIGNMENTS:,} ways to assign {shape.item_count} items to "
            f"{shape.bidder_count} {shape.demand} bidders, which is the limit: "
            "lower domain.items or domain.bidders",
        )
        unsold = np.dstack([assignments, np.zeros(assignments.shape[:2], dtype=np.bool_)])
        assignments = np.concatenate(
            [unsold, np.dstack([assignments[rows], recipients[:, None] == np.arange(shape.bidder_count)])]
        )
    return shape.demand_type.convert_assignments(assignments, shape.k)


def require_feasible(shape: AuctionShape, allocation: Tensor, payments: Tensor) -> None:
    """Raise EmdError if an output is not finite, or `allocation` (batch, bidders, goods) is infeasible."""
    if not (allocation.isfinite().all() and payments.isfinite().all()):
        raise EmdError("the mechanism returned an allocation or a payment that is NaN or infinite")
    for description, excess in compute_constraint_violations(shape, allocation).items():
        if excess > TOLERANCE:
            raise EmdError(f"the mechanism's allocation is infeasible: it {description}, by {excess:.3g}")


def compute_constraint_violations(shape: AuctionShape, allocation: Tensor) -> dict[str, float]:
    """Return each constraint's maximum violation over `allocation` (batch, bidders, goods)."""
    probabilities = allocation.detach().cpu().double()
    item_totals, bidder_totals = probabilities.sum(1), probabilities.sum(2)
    violations = {"holds a negative probability": -probabilities}
    if shape.demand_type.has_bundles:
        violations["oversells an item"] = (
            item_totals @ torch.from_numpy(shape.demand_type.build_good_matrix(shape.item_count)) - 1
        )
        violations["gives a bidder more than one bundle"] = bidder_totals - 1
        violations["is no lottery over assignments of bundles"] = _compute_lottery_violations(
            shape, probabilities
        )
    else:
        violations["oversells an item"] = item_totals - 1
        violations[f"gives a bidder more items than {shape.k}"] = bidder_totals - shape.k
        if shape.demand_type.is_exact:
            violations[f"gives a bidder fewer items than {shape.k}"] = shape.k - bidder_totals
    return {description: float(excess.max()) for description, excess in violations.items()}


def _compute_lottery_violations(shape: AuctionShape, probabilities: Tensor) -> Tensor:
    """Return the violations of the convex hull of the assignments of bundles.

    A bidder receives nothing while an opponent has the grand bundle; for two items this is the only
    additional constraint. For more, the first `DECOMPOSED_ROW_COUNT` rows are also decomposed by non-
    negative least squares.
    """
    grand_bundle = probabilities[..., -1]
    excess = (probabilities.sum(2) + grand_bundle.sum(1, keepdim=True) - grand_bundle).amax(1) - 1
    if shape.item_count <= 2 or shape.bidder_count == 1:
        return excess
    vertices = enumerate_assignments(shape).reshape(-1, shape.bidder_count * shape.good_count)
    system = np.vstack([vertices.T, np.ones(len(vertices))])
    distances = [nnls(system, np.append(row, 1.0))[1] for row in probabilities[:DECOMPOSED_ROW_COUNT].numpy()]
    return torch.cat([excess, excess.new_tensor(distances)])
