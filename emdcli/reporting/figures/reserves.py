"""Figures of a reserve policy: its gain by segment, and its sensitivity to the level of the reserves."""

import textwrap

import pandas as pd
from matplotlib.ticker import PercentFormatter

from emdcli.reporting.figures.figure_writer import BLACK, BLUE, VERMILION, FigureWriter

MAX_BAR_COUNT = 12
MAX_LABEL_LENGTH = 36


def draw_contributions(
    writer: FigureWriter, segments: pd.DataFrame, subject: str, scale_column: str | None
) -> None:
    """Draw the largest contributions in `segments.csv`, and those segments' reserves before and after."""
    largest = segments.loc[segments["contribution"].abs().nlargest(MAX_BAR_COUNT).index].sort_index()
    labels = [
        textwrap.wrap(str(name), MAX_LABEL_LENGTH)[0] + "…" * (len(str(name)) > MAX_LABEL_LENGTH)
        for name in largest["segment"]
    ]
    contributions = largest["contribution"].tolist()
    if other_count := len(segments) - len(largest):
        labels.append(f"{other_count:,} other segments")
        contributions.append(segments["contribution"].sum() - sum(contributions))
    caption = f"Where the gain of the {subject} reserves comes from, on the held-out auctions."
    with writer.create_figure("segments", caption, 2, sharey=True) as (bars, reserves):
        bars.barh(
            range(len(labels)), contributions, color=[BLUE if x >= 0 else VERMILION for x in contributions]
        )
        bars.set_yticks(range(len(labels)), labels)
        bars.invert_yaxis()
        bars.axvline(0, color=BLACK, linewidth=0.8)
        bars.set_xlabel("contribution to the gain per auction")
        rows = range(len(largest))
        reserves.hlines(rows, largest["logged_reserve"], largest["reserve"], color="0.75", zorder=1)
        reserves.scatter(
            largest["logged_reserve"], rows, facecolor="white", edgecolor=BLACK, label="today (mean)"
        )
        reserves.scatter(largest["reserve"], rows, color=BLUE, label="new")
        reserves.set_xlim(left=0)
        reserves.set_xlabel(f"reserve, in multiples of {scale_column}" if scale_column else "reserve")
        reserves.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)


def draw_sensitivity(writer: FigureWriter, sensitivity: pd.DataFrame, subject: str) -> None:
    """Draw the gain and the fill rate in `sensitivity.csv` against the factor on all reserves."""
    caption = f"The effect of scaling all the {subject} reserves. Only the marked point was certified."
    with writer.create_figure("curve", caption, 2) as (gains, fill_rates):
        marked = sensitivity[sensitivity["factor"] == 1]
        for axes, column, label in (
            (gains, "gain", "gain per auction over today"),
            (fill_rates, "fill_rate", "auctions that sell"),
        ):
            axes.plot(sensitivity["factor"], sensitivity[column], color=BLUE)
            axes.scatter(marked["factor"], marked[column], color=VERMILION, zorder=3)
            axes.set(xlabel=f"multiple of the {subject} reserves", ylabel=label)
        gains.axhline(0, color=BLACK, linewidth=0.8)
        # Far above the optimum, losses would flatten the part of the curve that matters.
        if (peak := sensitivity["gain"].max()) > 0:
            gains.set_ylim(max(gains.get_ylim()[0], -3 * peak), 1.3 * peak)
        fill_rates.set_ylim(0, 1.03)
        fill_rates.yaxis.set_major_formatter(PercentFormatter(1))
