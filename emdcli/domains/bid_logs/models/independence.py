"""The result of a test for independent values within an auction."""

from typing import NamedTuple

CRITICAL_Z = 3.0
"""A true null hypothesis is rejected in about 0.3% of logs."""
CORRELATION_TOLERANCE = 0.04


class IndependenceTest(NamedTuple):
    statistic: str
    """What `value` measures; it is 0 for independent values."""
    value: float
    standard_error: float
    tolerance: float = CORRELATION_TOLERANCE

    @property
    def is_rejected(self) -> bool:
        return abs(self.value) > max(self.tolerance, CRITICAL_Z * self.standard_error)
