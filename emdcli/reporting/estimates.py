"""Formatting of the estimates in `summary.json`, alone and pooled over repeats."""

from collections.abc import Callable
from typing import Any

lazy import pandas as pd

from emdcli.reporting.run_record import RunRecord
from emdcli.statistics.formatting import format_exact, format_interval, format_number


def format_estimate(estimate: dict[str, Any] | None) -> str:
    """Format `{mean, low, high}`. An `exact` estimate has no interval, and an end that is None is open."""
    if estimate is None:
        return ""
    if estimate.get("exact"):
        return format_number(estimate["mean"])
    return format_interval(estimate["mean"], estimate["low"], estimate["high"])


def format_mean_and_std(
    values: pd.Series[float], digits: int, formatter: Callable[[float, int], str] = format_number
) -> str:
    """Format the mean of `values` with `formatter`, and their standard deviation if there are several."""
    mean = formatter(float(values.mean()), digits)
    return f"{mean} ± {format_number(float(values.std()), 2)}" if len(values) > 1 else mean


def describe_intervals(record: RunRecord) -> str:
    """Return the start of a table note that states what the run's intervals are."""
    meaning = "estimates, without a guarantee," if record.is_estimate_only else "confidence intervals"
    return f"Brackets are {meaning} at δ = {format_exact(record.get_value('delta'))}"
