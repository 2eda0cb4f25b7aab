"""Formatting of a mechanism's revenue in equilibrium, and of the best truthful auction."""

lazy import pandas as pd

from emdcli.reporting.estimates import format_estimate, format_mean_and_std
from emdcli.reporting.run_groups import RunGroup
from emdcli.reporting.run_record import RunRecord
from emdcli.statistics.formatting import format_number

EQUILIBRIUM_HEADING = "revenue in equilibrium"
TRUTHFUL_BIDS_HEADING = "revenue under truthful bids"
BEST_TRUTHFUL_HEADING = "best truthful auction"
NOT_MEASURED = "not measured"
NOTE = (
    "Revenue in equilibrium is an estimate, whose interval leaves out the solver's error. Utility loss is "
    "the largest expected gain of a bidder from the deviations tried."
)


def is_manipulable(record: RunRecord) -> bool:
    """Return whether `record` certifies an auction that is not strategyproof by construction."""
    return record.get_value("regret") is not None and not record.get_value("truthful")


def get_equilibrium_mean(record: RunRecord) -> float | None:
    """Return an auction's revenue in equilibrium; None if it was not measured or did not converge."""
    key = "equilibrium_revenue" if is_manipulable(record) else "revenue"
    mean: float | None = record.get_value(f"{key}.mean")
    return None if record.get_value(f"{key}.converged") is False else mean


def format_equilibrium_revenue(record: RunRecord) -> str:
    """Format an auction's revenue in equilibrium with its interval, or say that there is none."""
    if not is_manipulable(record):
        return format_estimate(record.get_value("revenue"))
    if (result := record.get_value("equilibrium_revenue")) is None:
        return NOT_MEASURED
    return format_estimate(result) if result["converged"] else f"not converged: {format_estimate(result)}"


def format_utility_loss(record: RunRecord) -> str:
    """Format the utility loss that remains at the solver's bids, if it ran."""
    return format_number(record.get_value("equilibrium_revenue.utility_loss"), 2)


def find_best_truthful_auction(record: RunRecord) -> tuple[str, float, str] | None:
    """Return the name, revenue and formatted revenue of the known optimum, else of the best baseline."""
    if optimum := record.get_value("optimum"):
        name = "optimum" if optimum["proved"] else "conjectured optimum"
        return name, optimum["revenue"], format_number(optimum["revenue"])
    baselines = (record.get_value("baselines") or {}).items()
    rows = [
        (f"best baseline: {name}", estimate["mean"], format_estimate(estimate))
        for name, estimate in baselines
    ]
    return max(rows, key=lambda row: row[1], default=None)


def format_best_truthful_auction(record: RunRecord) -> str:
    """Format the revenue and name of `find_best_truthful_auction`."""
    best = find_best_truthful_auction(record)
    return f"{best[2]} ({best[0]})" if best else ""


def build_equilibrium_cells(group: RunGroup) -> dict[str, str]:
    """Return the leading cells of an auction's row in a comparison. Only converged solves are pooled."""
    first, revenues = group.first, collect_equilibrium_revenues(group)
    if len(group.records) == 1 or revenues.empty:
        revenue = format_equilibrium_revenue(first)
    else:
        revenue = format_mean_and_std(revenues, 4)
        if len(revenues) < len(group.records):
            revenue += f" ({len(revenues)} of {len(group.records)} runs)"
    losses = group.collect_values("equilibrium_revenue.utility_loss")
    return {
        EQUILIBRIUM_HEADING: revenue,
        "utility loss": format_number(float(losses.max()), 2) if len(losses) else "",
        BEST_TRUTHFUL_HEADING: format_best_truthful_auction(first),
    }


def collect_equilibrium_revenues(group: RunGroup) -> pd.Series[float]:
    """Return `get_equilibrium_mean` by seed, for the runs that have one."""
    means = {record.config["seed"]: get_equilibrium_mean(record) for record in group.records}
    return pd.Series(means, dtype=float).dropna()
