"""The ranges of revenue and regret that confidence intervals need. None is assumed."""

import numpy as np

from emdcli.mechanisms.base import Mechanism, OutcomeRanges
from emdcli.verification.builder import UntraceableError
lazy from emdcli.verification.graph_check import bound_outputs, build_verified_graph


def derive_outcome_ranges(mechanism: Mechanism) -> OutcomeRanges | None:
    """Return the architecture's ranges, else those of its verified trace; None if neither is available."""
    if ranges := mechanism.get_outcome_ranges():
        return ranges
    try:
        graph = build_verified_graph(mechanism)
    except UntraceableError:
        return None
    shape = mechanism.shape
    bounds = bound_outputs(graph, shape.low.ravel(), shape.high.ravel())
    if not np.isfinite(bounds).all():
        return None
    allocation, payments = np.split(bounds, [shape.low.size], 1)
    return OutcomeRanges.from_bounds(shape, allocation.reshape(2, *shape.low.shape), payments)
