"""A descending sweep over the breakpoints of piecewise linear revenue functions."""

import numpy as np

from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.jit import jit_inline, jit_kernel

SLOPE, INTERCEPT, BEST_REVENUE, BEST_RESERVE = range(4)


@jit_inline
def _evaluate_reserve(state: Floats, group: int, reserve: float) -> None:
    for fit in range(state.shape[2]):
        revenue = state[group, SLOPE, fit] * reserve + state[group, INTERCEPT, fit]
        best = state[group, BEST_REVENUE, fit]
        # The tolerance gives a tie to the lower reserve, despite rounding in the sums.
        is_best = revenue >= best - 1e-12 * abs(best)
        state[group, BEST_RESERVE, fit] = reserve if is_best else state[group, BEST_RESERVE, fit]
        state[group, BEST_REVENUE, fit] = max(revenue, best)


@jit_kernel("the reserve search", allocates=True)
def sweep_breakpoints(
    breakpoints: Floats, slopes: Floats, intercepts: Floats, keys: Ints, group_count: int, fold_count: int
) -> Floats:
    """Maximize, per group, the sum of `slopes · r + intercepts` over the entries with r ≤ `breakpoints`.

    `breakpoints` descend, and `keys` is group · `fold_count` + fold. Returns the maximizers
    (groups, fold_count + 1), where column k omits fold k. A group without entries has NaN.
    """
    state = np.zeros((group_count, 4, fold_count + 1))
    pending = np.full(group_count, np.nan)
    for index in range(len(breakpoints)):
        group, fold = divmod(keys[index], fold_count)
        if np.isnan(pending[group]):
            # A reserve just above the highest breakpoint excludes every bid, for a sum of 0.
            for fit in range(fold_count + 1):
                state[group, BEST_RESERVE, fit] = 1.01 * breakpoints[index]
        elif breakpoints[index] < pending[group]:  # Tied breakpoints are evaluated once, after the last.
            _evaluate_reserve(state, group, pending[group])
        pending[group] = breakpoints[index]
        for fit in range(fold_count + 1):
            state[group, SLOPE, fit] += slopes[index] * (fit != fold)
            state[group, INTERCEPT, fit] += intercepts[index] * (fit != fold)
    result = np.full((group_count, fold_count + 1), np.nan)
    for group in range(group_count):
        if not np.isnan(pending[group]):
            _evaluate_reserve(state, group, pending[group])
            _evaluate_reserve(state, group, 0.0)
            for fit in range(fold_count + 1):
                result[group, fit] = state[group, BEST_RESERVE, fit]
    return result
