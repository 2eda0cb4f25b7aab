"""Running-max curves of parameter searches, and training curves of auctions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator
lazy from scipy.special import stdtrit

from emdcli.reporting.figures.figure_writer import BLACK

BAND_LEVEL = 0.95
RUNNING_MAX_CAPTION = (
    f"The best value measured so far, averaged over trials, with a {BAND_LEVEL:.0%} band for several trials. "
    "The maximum of noisy measurements is biased upward, so the reported value uses held-out data."
)
TRAINING_CAPTION = (
    "Revenue and regret on the training batches; a dotted line is the regret budget. "
    "The reported values come from held-out profiles."
)


def compute_half_width(std: Any, count: Any) -> Any:
    """Return the half-width of Student's t interval for a mean of `count` values; NaN if `count` is 1."""
    if np.all(count <= 1):  # A run with one trial need not import SciPy.
        return std * np.nan
    return stdtrit(count - 1, (1 + BAND_LEVEL) / 2) * std / np.sqrt(count)


def compute_running_max(measurements: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Return the mean over trials of the running maximum at each step, with its confidence band.

    `measurements` are `measurements.csv` tables. A trial that stopped early keeps its last value.
    A measurement that is estimated to violate a constraint does not count.
    """
    trials = pd.concat(
        [
            _mask_ineligible_rows(table).pivot(index="step", columns="trial", values="revenue")
            for table in measurements
        ],
        axis=1,
    )
    best = trials.sort_index().cummax().ffill()
    mean, half_width = best.mean(axis=1), compute_half_width(best.std(axis=1), best.count(axis=1))
    curve = {
        "revenue": mean,
        "low": mean - half_width,
        "high": mean + half_width,
        "trials": best.count(axis=1),
    }
    return pd.DataFrame(curve).reset_index()


def _mask_ineligible_rows(table: pd.DataFrame) -> pd.DataFrame:
    slacks = table[[f"slack_{key}" for key in table if f"slack_{key}" in table]]
    is_eligible = (slacks >= 0).all(axis=1)
    return table.assign(revenue=table["revenue"].where(is_eligible))


def draw_running_max(axes: Axes, curve: pd.DataFrame, objective: str, **line_style: Any) -> None:
    """Draw a `curve` from `compute_running_max`, with its band."""
    marker = "o" if len(curve) == 1 else None
    (line,) = axes.plot(curve["step"], curve["revenue"], marker=marker, **line_style)
    axes.fill_between(curve["step"], curve["low"], curve["high"], color=line.get_color(), alpha=0.15, lw=0)
    axes.set(xlabel="measurements", ylabel=f"best measured {objective}")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))


def draw_training(
    panels: Sequence[Axes], curve: pd.DataFrame, budget: float | None, **line_style: Any
) -> None:
    """Draw revenue and regret by step on the two `panels`, and the regret `budget` if there is one."""
    for axes, quantity in zip(panels, ("revenue", "regret"), strict=True):
        axes.plot(curve["step"], curve[quantity], **line_style)
        axes.set(xlabel="training step", ylabel=f"{quantity} during training")
    if (curve["regret"] > 0).any():
        panels[1].set_yscale("log", nonpositive="mask")
        set_plain_log_ticks(panels[1].yaxis)
    if budget:
        panels[1].axhline(budget, color=BLACK, linestyle=":", linewidth=1)


def set_plain_log_ticks(axis: Any) -> None:
    """Label a log axis in plain text: the default labels are math markup, which `STYLE` disables."""
    axis.set_major_locator(LogLocator(subs=(1, 3)))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter("")
