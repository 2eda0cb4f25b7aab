"""Figures of two-item auctions: allocation heat maps and profitable misreports."""

import itertools
import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patheffects import withStroke

from emdcli.reporting.figures.figure_writer import BLACK, BLUE, VERMILION, FigureWriter
from emdcli.reporting.run_record import RunRecord
from emdcli.statistics.formatting import (
    format_lower_bound,
)

MAX_RUNS = 12
MAX_LINES = 1000
MIN_RELATIVE_GAIN = 0.005
"""The minimum gain that is drawn, as a fraction of the value range."""


def draw_allocations(writer: FigureWriter, records: dict[str, RunRecord]) -> None:
    """Draw `allocation`, with two heat maps for each of `records` (by name) that has `allocation.csv`."""
    grids = {
        name: grid
        for name, record in records.items()
        if (grid := record.read_table("allocation")) is not None
    }
    if not 0 < len(grids) <= MAX_RUNS:
        return
    caption = "The first bidder's probability of each item; others bid the midpoint of their range."
    if any(records[name].get_value("optimum.menu") for name in grids):
        caption += " Dotted lines bound the regions of the known optimal auction."
    with writer.create_figure(
        "allocation", caption, 2 * len(grids), max_columns=4, size=(3.2, 3.0)
    ) as panels:
        for index, (name, grid) in enumerate(grids.items()):
            for item in range(2):
                axes = panels[2 * index + item]
                probabilities = grid.pivot(index="v_1", columns="v_0", values=f"chance_{item}")
                extent = (grid["v_0"].min(), grid["v_0"].max(), grid["v_1"].min(), grid["v_1"].max())
                image = axes.imshow(
                    probabilities, origin="lower", extent=extent, aspect="auto", vmin=0, vmax=1
                )
                _draw_regions(axes, records[name].get_value("optimum.menu") or [], extent)
                _label_axes(axes, f"{name}: item {item}" if name else f"item {item}")
        panels[0].figure.colorbar(
            image, ax=panels, label="allocation probability", shrink=min(1, 3 / len(grids))
        )


def _draw_regions(axes: Axes, menu: list[list[float]], extent: tuple[float, ...]) -> None:
    """Draw the segments along which two entries of `menu` both maximize utility."""
    entries = np.reshape(menu, (-1, 3))
    probabilities, prices = entries[:, :2], entries[:, 2]
    distances = np.linspace(-2, 2, 20_001)[:, None] * max(extent)
    for first, second in itertools.combinations(range(len(menu)), 2):
        normal = probabilities[first] - probabilities[second]
        nearest = normal * (prices[first] - prices[second]) / (normal @ normal)
        line = nearest + distances * [-normal[1], normal[0]] / np.linalg.norm(normal)
        utilities = line @ probabilities.T - prices
        is_inside = ((line >= extent[::2]) & (line <= extent[1::2])).all(axis=1)
        tied = line[is_inside & np.isclose(utilities[:, first], utilities.max(axis=1))]
        if len(tied) > 1:
            outline = [withStroke(linewidth=3, foreground=BLACK)]
            axes.plot(*tied[[0, -1]].T, ":", color="white", path_effects=outline, scalex=False, scaley=False)


def draw_misreports(writer: FigureWriter, records: dict[str, RunRecord]) -> None:
    """Draw `misreports`, with a panel for each named record that has two items and generated values."""
    tables = {
        name: table
        for name, record in records.items()
        if (table := _read_two_item_regret(record)) is not None
    }
    if not 0 < len(tables) <= MAX_RUNS:
        return
    caption = (
        "The first bidder's truthful bids (dots), with a line to each misreport found that gains more than "
        f"{MIN_RELATIVE_GAIN:g} of the values' range."
    )
    with writer.create_figure("misreports", caption, len(tables), size=(3.8, 3.7)) as panels:
        for axes, (name, table) in zip(panels, tables.items(), strict=True):
            truthful_bids, misreports = (
                table[["v_0_0", "v_0_1"]].to_numpy(),
                table[["misreport_0", "misreport_1"]].to_numpy(),
            )
            min_gain = MIN_RELATIVE_GAIN * np.ptp(truthful_bids, axis=0).max()
            is_profitable = table["found"].to_numpy() > min_gain
            axes.add_collection(
                LineCollection(
                    list(np.stack([truthful_bids, misreports], 1)[is_profitable]), color=VERMILION, lw=0.4
                )
            )
            axes.scatter(truthful_bids[:, 0], truthful_bids[:, 1], s=4, color=BLUE, zorder=3, linewidths=0)
            counts = f"{is_profitable.sum():,} of {len(table):,} gain over {format_lower_bound(min_gain, 2)}"
            counts += f"; the maximum is {format_lower_bound(table['found'].max(), 2)}"
            _label_axes(axes, f"{name}: {counts}" if name else counts)


def _read_two_item_regret(record: RunRecord) -> pd.DataFrame | None:
    # The page is shared, and the dots of this figure would be rows of the user's file.
    has_user_rows = (record.config.get("values") or {}).get("path") or record.config["certifier"].get(
        "profiles"
    )
    table = None if record.get_value("truthful") or has_user_rows else record.read_table("regret")
    if table is None or "misreport_1" not in table or "misreport_2" in table or (table["bidder"] != 0).all():
        return None
    return table[table["bidder"] == 0].head(MAX_LINES)


def _label_axes(axes: Axes, title: str) -> None:
    axes.set(xlabel="value of item 0", ylabel="value of item 1")
    axes.set_title(textwrap.fill(title, 40), fontsize=9)
