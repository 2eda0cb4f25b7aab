"""Backward integration of the first-order conditions of first-price and all-pay auctions.

The independent variable is t = -log P(no bid exceeds b). A bidder whose marginal value is v is indifferent
between neighbouring bids if its log win probability has slope g = ρ / (v - b) in first price, or
g = 1 / (v · win probability) in all-pay. Then dt/db = -D and d(log level)/dt = -max(0, 1 - g / D), where D
solves Σ max(0, D - g) = D over the bidders; the maximum selects the bidders who are active at b.
"""

import math

from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.jit import jit_inline, jit_kernel

MAX_LOG_PROBABILITY = 48.0
"""Beyond double precision, so that the bisection and not this limit decides where a path diverges."""
KNOT_TOLERANCE = 1e-9
MIN_EXIT_DISTANCE = 1e-4
# Rows of the work array.
LOG_LEVEL, MIDPOINT, SHARE, SLOPE, KNOT, EXIT_DISTANCE = range(6)
WORK_ROW_COUNT = 6


@jit_inline
def compute_shares(
    tables: Floats, sizes: Ints, work: Floats, row: int, bid: float, risk_exponent: float, is_all_pay: bool
) -> float:
    """Write the shares at the log levels `work[row]`; return 1 / D, or 0 without two competing bidders."""
    log_total = 0.0
    for index in range(len(sizes)):
        log_total += sizes[index] * work[row, index]
    for index in range(len(sizes)):
        knot = int(work[KNOT, index])
        low, high = tables[0, index, knot], tables[0, index, knot + 1]
        fraction = min(max((math.exp(work[row, index]) - low) / (high - low), 0.0), 1.0)
        value_span = tables[1, index, knot + 1] - tables[1, index, knot]
        value = tables[1, index, knot] + fraction * value_span
        if is_all_pay:
            value *= math.exp(log_total - work[row, index])
        if row == LOG_LEVEL:  # In all-pay, the fall in log level at which the utility reaches 0.
            utility_slope = math.exp(log_total) * value_span / (high - low)
            is_exiting = is_all_pay and value > bid and utility_slope > 0
            work[EXIT_DISTANCE, index] = (
                (value - bid) / utility_slope + MIN_EXIT_DISTANCE if is_exiting else math.inf
            )
        margin = value if is_all_pay else (value - bid) / risk_exponent
        work[SLOPE, index] = 1 / margin if value > bid else math.inf
    # Removing the bidders with g ≥ D only lowers D, so the active set is found in a few passes.
    rate = math.inf
    while True:
        active_count, slope_sum = 0, 0.0
        for index in range(len(sizes)):
            if work[SLOPE, index] < rate:
                active_count += sizes[index]
                slope_sum += sizes[index] * work[SLOPE, index]
        if active_count < 2 or slope_sum / (active_count - 1) >= rate:
            break
        rate = slope_sum / (active_count - 1)
    if rate == math.inf:
        return 0.0
    for index in range(len(sizes)):
        work[SHARE, index] = max(0.0, 1 - work[SLOPE, index] / rate)
    return 1 / rate


@jit_kernel("the first-price and all-pay solver")
def integrate_path(
    tables: Floats,
    sizes: Ints,
    max_bid: float,
    min_bid: float,
    risk_exponent: float,
    is_all_pay: bool,
    step_count: int,
    work: Floats,
    path: Floats,
) -> int:
    """Integrate from `max_bid` with the midpoint method, and return the number of rows written to `path`.

    `tables` (3, classes, knots) holds levels, values and log levels, and `sizes` the bidders per class. A row
    of `path` holds each class's log level, then the bid. The last bid is `min_bid` if `max_bid` is too low.
    """
    class_count = len(sizes)
    for index in range(class_count):
        work[LOG_LEVEL, index], work[KNOT, index], path[0, index] = 0.0, tables.shape[2] - 2, 0.0
    bid, elapsed, row_count = max_bid, 0.0, 1
    path[0, class_count] = bid
    while bid > min_bid and elapsed < MAX_LOG_PROBABILITY and row_count < len(path):
        for index in range(class_count):
            knot = int(work[KNOT, index])
            while knot > 0 and work[LOG_LEVEL, index] <= tables[2, index, knot] + KNOT_TOLERANCE:
                knot -= 1
            work[KNOT, index] = knot
        # Steps grow from the top bid, and end at knots and exits, where the slopes may jump.
        length = (0.02 + 6 * math.sqrt(elapsed) + 2 * elapsed) / step_count
        row, stage_bid, descent = LOG_LEVEL, bid, 0.0
        for _ in range(2):
            stage_descent = compute_shares(tables, sizes, work, row, stage_bid, risk_exponent, is_all_pay)
            if stage_descent == 0:
                break
            descent = stage_descent
            for index in range(class_count):
                distance = work[LOG_LEVEL, index] - tables[2, index, int(work[KNOT, index])]
                distance = min(distance, work[EXIT_DISTANCE, index])
                if work[SHARE, index] * length > distance:
                    length = distance / work[SHARE, index]
            length = min(length, (bid - min_bid) / descent)
            for index in range(class_count):
                work[MIDPOINT, index] = work[LOG_LEVEL, index] - work[SHARE, index] * length / 2
            row, stage_bid = MIDPOINT, bid - descent * length / 2
        if descent == 0:
            break
        bid, elapsed = bid - descent * length, elapsed + length
        if bid - min_bid < 1e-15 * max_bid:
            bid = min_bid
        for index in range(class_count):
            work[LOG_LEVEL, index] -= work[SHARE, index] * length
            path[row_count, index] = work[LOG_LEVEL, index]
        path[row_count, class_count] = bid
        row_count += 1
    return row_count
