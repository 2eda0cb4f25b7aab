"""Figures of a simulated game: the better-response graph, measurements, and the interval density."""

import itertools
import textwrap
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
lazy import networkx as nx

from emdcli.reporting.figures.figure_writer import BLACK, BLUE, SKY, VERMILION, FigureWriter
from emdcli.reporting.run_record import RunRecord
from emdcli.search.bayesian.interval_density import compute_interval_density
from emdcli.statistics.formatting import (
    format_interval,
    format_number,
)
from emdcli.statistics.intervals import Range

MAX_NODES = 16


def draw_graph(writer: FigureWriter, record: RunRecord) -> None:
    """Draw `graph` from `profiles.csv` and `edges.csv`, if the game has several profiles."""
    profiles, edges = record.read_table("profiles"), record.read_table("edges")
    if profiles is None or edges is None or len(profiles) == 1:
        return
    caption = (
        "The better-response graph of the empirical game at the chosen design. An arrow is one player's "
        "deviation that does not lower its payoff; a dashed one is not proved. "
        "Blue profiles lie in a sink, and a heavy "
        f"border marks a pure equilibrium. Each profile shows its {record.objective}."
    )
    if len(profiles) > MAX_NODES:
        caption += f" Only the {MAX_NODES} of {len(profiles):,} profiles with the least regret are drawn."
        profiles = profiles.nsmallest(MAX_NODES, "regret")
    edges = edges[edges["source"].isin(profiles["profile"]) & edges["target"].isin(profiles["profile"])]
    side = max(4.0, 0.6 * len(profiles))
    with writer.create_figure("graph", caption, size=(1.4 * side, side)) as (axes,):
        _draw_graph(axes, profiles, edges)


def _draw_graph(axes: Axes, profiles: pd.DataFrame, edges: pd.DataFrame) -> None:
    neighbours = nx.Graph(zip(edges["source"], edges["target"], strict=True))
    neighbours.add_nodes_from(profiles["profile"])
    positions = nx.circular_layout(list(nx.dfs_preorder_nodes(neighbours)))
    boxes = {}
    for row in profiles.to_dict("records"):
        box = {
            "boxstyle": "round,pad=0.5",
            "fc": SKY if row["sink"] else "white",
            "lw": 2.2 if row["nash"] else 0.6,
        }
        text = f"{_abbreviate_profile(row['profile'])}\n{format_number(row['revenue'], 3)}"
        x, y = positions[row["profile"]]
        label = axes.text(x, y, text, ha="center", va="center", bbox=box, in_layout=False)
        boxes[row["profile"]] = label.get_bbox_patch()
    for edge in edges.to_dict("records"):
        source, target = edge["source"], edge["target"]
        arrow: dict[str, Any] = {
            "arrowstyle": "-|>",
            "color": BLACK,
            "linestyle": "-" if edge["low"] >= 0 else "--",
        }
        arrow |= {"patchA": boxes[source], "patchB": boxes[target], "connectionstyle": "arc3,rad=0.06"}
        axes.annotate("", positions[target], positions[source], arrowprops=arrow, in_layout=False, zorder=4)
    axes.set(xlim=(-1.4, 1.4), ylim=(-1.3, 1.3))
    axes.set_axis_off()


def _abbreviate_profile(profile: str) -> str:
    """Abbreviate `we we we wf` as `3×we wf`."""
    runs = [(name, len(list(group))) for name, group in itertools.groupby(profile.split(" "))]
    words = [f"{count}×{name}" if count > 2 else " ".join([name] * count) for name, count in runs]
    return textwrap.fill(" ".join(words), 22, max_lines=3, placeholder="…")


def draw_density(writer: FigureWriter, record: RunRecord) -> None:
    """Draw `density`: the best measurement's interval as a density, and its moment-matched Gaussian."""
    measurements, bounds = record.read_table("measurements"), record.get_value("objective_range")
    if measurements is None or bounds is None:
        return
    low, high = measurements.nlargest(1, "revenue")[["low", "high"]].to_numpy()[0]
    density = compute_interval_density(low, high, Range(*bounds), record.config["measure"]["delta"])
    caption = (
        f"The interval {format_interval(None, low, high, 3)} as a density, and the Gaussian with "
        f"its mean μ* = {format_number(density.mean, 3)} "
        f"and standard deviation σ* = {format_number(density.std, 3)}."
    )
    points = np.linspace(bounds[0], bounds[1], 400)
    gaussian = np.exp(-(((points - density.mean) / density.std) ** 2) / 2)
    heights, edges = [density.outside, density.inside, density.outside], [bounds[0], low, high, bounds[1]]
    with writer.create_figure("density", caption) as (axes,):
        axes.stairs(heights, edges, color=BLUE, linewidth=1.5, label="the interval as a density")
        height = 1 / (density.std * np.sqrt(2 * np.pi))
        axes.plot(points, height * gaussian, color=VERMILION, linestyle="--", label="its Gaussian")
        axes.set(xlabel=record.objective, ylabel="density")
        axes.legend()


def draw_measurements(axes: Axes, measurements: pd.DataFrame, record: RunRecord) -> None:
    """Draw every measurement of a one-parameter search, and the recommended design's held-out value."""
    ordered = measurements.sort_values("theta_0")
    axes.vlines(ordered["theta_0"], ordered["low"], ordered["high"], color=SKY, linewidth=0.8)
    axes.plot(
        ordered["theta_0"], ordered["revenue"], ".", color=BLUE, markersize=4, label="measured in the search"
    )
    if held_out := record.get_value("revenue"):
        theta = record.summary["theta"]
        high = (
            axes.get_ylim()[1] if held_out["high"] is None else held_out["high"]
        )  # Open: to the top of the axes.
        axes.vlines(theta, held_out["low"], high, color=VERMILION, linewidth=2)
        axes.plot(theta, held_out["mean"], "D", color=VERMILION, label="chosen, on held-out samples")
    axes.set(xlabel=record.summary["parameters"][0], ylabel=record.objective)
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2)
