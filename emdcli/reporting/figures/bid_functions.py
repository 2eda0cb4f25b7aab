"""The figure of `bid_functions.csv`."""

import pandas as pd

from emdcli.reporting.figures.figure_writer import BLACK, FigureWriter, cycle_line_styles

MAX_LEGEND_ENTRIES = 10
MAX_LISTED_BIDDERS = 4
MAX_MARKED_VALUES = 50
"""A table with so few values is of a discrete distribution, and has no bids between them."""


def draw_bid_functions(writer: FigureWriter, table: pd.DataFrame) -> None:
    """Draw `bid_functions`, with one panel per unit and one curve per distinct bid function."""
    caption = "The reported equilibrium's bid at each value. Where a curve is absent, the bidder abstains."
    if "probability" in table:
        caption += " A vertical bar spans a value's mixed bids, and their mean is drawn."
    if "unit" in table:
        caption += " Each unit's bid is the median over the bidder's other marginal values."
    unit_tables = list(table.groupby("unit")) if "unit" in table else [(None, table)]
    bidder_groups = _group_bidders(table)
    with writer.create_figure("bid_functions", caption, len(unit_tables), sharey=True) as panels:
        for axes, (unit, rows) in zip(panels, unit_tables, strict=True):
            limits = [rows["value"].min(), rows["value"].max()]
            axes.plot(limits, limits, color=BLACK, alpha=0.3, linewidth=0.8, label="bid = value")
            for bidders, style in zip(bidder_groups, cycle_line_styles(), strict=False):
                bids = _summarize_bids(rows[rows["bidder"] == bidders[0]])
                if len(bids) <= MAX_MARKED_VALUES:
                    style.update(marker="o", linestyle="none")
                axes.plot(bids["mean"], markersize=4, label=_format_bidders(bidders), **style)
                axes.vlines(bids.index, bids["min"], bids["max"], color=style["color"], alpha=0.5, lw=2)
            axes.set(xlabel="value" if unit is None else f"marginal value of unit {unit!s}", ylabel="bid")
        if len(bidder_groups) <= MAX_LEGEND_ENTRIES:
            panels[0].legend(loc="upper left")


def _group_bidders(table: pd.DataFrame) -> list[list[int]]:
    groups: dict[bytes, list[int]] = {}
    for bidder in table["bidder"].unique().tolist():
        rows = table[table["bidder"] == bidder].drop(columns="bidder")
        groups.setdefault(rows.to_numpy(float).tobytes(), []).append(bidder)
    return list(groups.values())


def _summarize_bids(rows: pd.DataFrame) -> pd.DataFrame:
    """Return `min`, `max` and `mean` of the submitted bids by value; NaN if the bidder always abstains."""
    weights = rows["bid"].notna() * rows.get("probability", 1.0)
    groups = rows.assign(weight=weights, weighted_bid=weights * rows["bid"]).groupby("value")
    return (
        groups["bid"].agg(["min", "max"]).assign(mean=groups["weighted_bid"].sum() / groups["weight"].sum())
    )


def _format_bidders(bidders: list[int]) -> str:
    if len(bidders) > MAX_LISTED_BIDDERS:
        return f"bidder {bidders[0]} and {len(bidders) - 1} others"
    return f"bidder{'s' * (len(bidders) > 1)} {', '.join(map(str, bidders))}"
