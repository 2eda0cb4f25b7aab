"""Ranges and confidence intervals."""

from typing import NamedTuple


class Range(NamedTuple):
    """A closed interval that contains every possible value."""

    low: float
    high: float

    @property
    def width(self) -> float:
        return self.high - self.low


class Interval(NamedTuple):
    """A point estimate and a confidence interval around it."""

    mean: float
    low: float
    high: float

    def to_summary(self) -> dict[str, float]:
        """Return the keys of `summary.json`, in which an infinite end is written as null."""
        return {"mean": self.mean, "low": self.low, "high": self.high}
