"""Numbers as text. A printed bound is still a bound, and a printed design is the design that was measured.

Rounding is decimal and starts from a float's shortest representation, so 0.3 is a bound of 0.3 either way.
"""

import math
from collections.abc import Iterable
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from numbers import Integral

DEFAULT_DIGITS = 4
MAX_INTERVAL_DIGITS = 12
FIXED_POINT_EXPONENTS = range(-5, 16)
"""The decimal exponents that print without scientific notation."""


def format_number(value: float | str | None, digits: int = DEFAULT_DIGITS) -> str:
    """Format an estimate to the nearest `digits` significant digits. None and NaN give an empty string."""
    return _format_rounded(value, digits, ROUND_HALF_EVEN)


def format_lower_bound(value: float | None, digits: int = DEFAULT_DIGITS) -> str:
    """Like `format_number`, rounded towards −∞."""
    return _format_rounded(value, digits, ROUND_FLOOR)


def format_upper_bound(value: float | None, digits: int = DEFAULT_DIGITS) -> str:
    """Like `format_number`, rounded towards +∞."""
    return _format_rounded(value, digits, ROUND_CEILING)


def format_interval(
    mean: float | None, low: float | None, high: float | None, digits: int = DEFAULT_DIGITS
) -> str:
    """Format `mean [low, high]` with outward rounding, and more than `digits` digits if it is narrow.

    An end that is None or infinite is open: `1.500 [1.200, ∞)`. With `mean` None only the ends are given.
    """
    low, high = _resolve_open_ends(low, high)
    digits = _count_interval_digits(low, high, digits)
    left = ("(" if math.isinf(low) else "[") + format_lower_bound(low, digits)
    right = format_upper_bound(high, digits) + (")" if math.isinf(high) else "]")
    return f"{format_number(mean, digits)} {left}, {right}".strip()


def describe_interval(low: float | None, high: float | None, digits: int = DEFAULT_DIGITS) -> str:
    """Format an interval as a predicate: `is between 1 and 2`, `is at least 1` or `is at most 2`."""
    low, high = _resolve_open_ends(low, high)
    digits = _count_interval_digits(low, high, digits)
    lower, upper = format_lower_bound(low, digits), format_upper_bound(high, digits)
    if math.isinf(low):
        return "has no finite bound" if math.isinf(high) else f"is at most {upper}"
    return f"is at least {lower}" if math.isinf(high) else f"is between {lower} and {upper}"


def format_probability(*, delta: float) -> str:
    """Format the confidence level 1 − `delta` exactly, so that a tiny `delta` never prints as 1."""
    return f"{Context(prec=400).subtract(1, _to_decimal(delta)):f}"


def format_percentage(fraction: float, digits: int = 2) -> str:
    """Format `fraction` in percent, to `digits` significant digits: a positive one never prints as 0%."""
    return f"{format_number(100.0 * fraction, digits)}%"


def format_exact(value: object) -> str:
    """Format a parameter value as the shortest text that parses back to it."""
    return repr(float(value) + 0.0).removesuffix(".0") if isinstance(value, float) else str(value)


def format_design(names: Iterable[str], theta: Iterable[object]) -> str:
    """Format `name = value` pairs without rounding: the objective may be discontinuous at any digit."""
    return ", ".join(f"{name} = {format_exact(value)}" for name, value in zip(names, theta, strict=True))


def _to_decimal(value: float) -> Decimal:
    return Decimal(repr(float(value)))


def _format_rounded(value: float | str | None, digits: int, rounding: str) -> str:
    """Digits before the decimal point are all kept, and integers and strings are unchanged."""
    if isinstance(value, str | Integral):
        return str(value)
    if value is None or math.isnan(value):
        return ""
    if math.isinf(value):
        return "∞" if value > 0 else "-∞"
    if value == 0:
        return "0"
    decimal = _to_decimal(value)
    if decimal.adjusted() not in FIXED_POINT_EXPONENTS:
        return f"{Context(prec=digits, rounding=rounding).normalize(decimal):e}"
    exponent = Context(prec=digits, rounding=rounding).plus(decimal).adjusted()  # 9.9999 may carry to 10.00.
    quantum = Decimal(1).scaleb(min(0, exponent + 1 - digits))
    return f"{decimal.quantize(quantum, rounding):f}"


def _resolve_open_ends(low: float | None, high: float | None) -> tuple[float, float]:
    return -math.inf if low is None else low, math.inf if high is None else high


def _count_interval_digits(low: float, high: float, digits: int) -> int:
    """At least `digits`, and enough to reach the leading digit of the width."""
    if not 0 < high - low < math.inf:
        return digits
    required = _to_decimal(max(abs(low), abs(high))).adjusted() - _to_decimal(high - low).adjusted() + 1
    return max(digits, min(required, MAX_INTERVAL_DIGITS))
