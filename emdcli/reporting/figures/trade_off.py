"""The objective against each constrained metric: in one run's measurements, and across runs."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from emdcli.games.constraints import Constraint, parse_constraints
from emdcli.reporting.figures.figure_writer import BLACK, BLUE, GREEN, ORANGE, VERMILION, FigureWriter
from emdcli.reporting.run_groups import RunGroup
from emdcli.reporting.run_record import RunRecord

GREY = "#999999"
STATUS_STYLES: dict[str, dict[str, Any]] = {
    "feasible": {"label": "feasible", "color": BLUE, "marker": "o"},
    "not_proved": {"label": "not proved feasible", "color": ORANGE, "marker": "^"},
    "infeasible": {"label": "infeasible", "color": GREY, "marker": "x"},
}
TRADE_OFF_CAPTION = (
    "Each design that the search measured, marked by whether its intervals satisfy all the constraints. "
    "The dashed line is the limit, and the shaded side violates it. Only the points with error bars are from "
    "held-out samples."
)
FRONTIER_CAPTION = "Each run's chosen design, with its intervals on held-out samples."


def draw_trade_off(writer: FigureWriter, record: RunRecord) -> None:
    """Draw `trade_off`, with a panel per constraint of `record`."""
    constraints, measurements = (
        parse_constraints(record.config["constraints"]),
        record.read_table("measurements"),
    )
    if not constraints or measurements is None or "feasibility" not in measurements:
        return
    if "admissible" in measurements:
        measurements = measurements[measurements["admissible"]]
    with writer.create_figure("trade_off", TRADE_OFF_CAPTION, len(constraints), size=(5.2, 4.0)) as panels:
        for index, (axes, constraint) in enumerate(zip(panels, constraints, strict=True)):
            for status, style in STATUS_STYLES.items():
                if len(rows := measurements[measurements["feasibility"] == status]):
                    axes.plot(rows[constraint.key], rows["revenue"], linestyle="", markersize=3.5, **style)
            if certified := record.get_value("constraints"):
                style = {"label": "chosen", "color": VERMILION, "marker": "D"}
                _draw_estimate(axes, certified[index]["value"], record.summary["revenue"], **style)
            baseline = record.summary.get("baseline_metrics", {}).get(constraint.metric)
            if baseline and not constraint.is_upper_limit:
                style = {"label": "baseline", "color": GREEN, "marker": "s"}
                _draw_estimate(axes, baseline, record.get_value("baseline.revenue"), **style)
            _draw_limit(axes, constraint, measurements)
            axes.set(xlabel=f"{constraint.metric} (constraint: {constraint})", ylabel=record.objective)
        panels[0].legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)


def draw_frontier(writer: FigureWriter, groups: Sequence[RunGroup]) -> None:
    """Draw `trade_off` for runs with certified constraints, with a panel per problem and constraint."""
    panels: dict[tuple[str, str, str], list[tuple[RunRecord, Mapping[str, Any]]]] = defaultdict(list)
    for record in (record for group in groups for record in group.records):
        for row in record.summary["constraints"]:
            panels[record.problem_hash, row["metric"], row["kind"]].append((record, row))
    panels = {key: points for key, points in panels.items() if len(points) > 1}
    if not panels:
        return
    with writer.create_figure("trade_off", FRONTIER_CAPTION, len(panels), size=(5.2, 4.0)) as all_axes:
        for axes, ((_, metric, _), points) in zip(all_axes, panels.items(), strict=True):
            for record, row in points:
                style = STATUS_STYLES[record.summary["feasibility"]]
                _draw_estimate(axes, row["value"], record.summary["revenue"], **style)
            handles, labels = axes.get_legend_handles_labels()
            entries = dict(zip(labels, handles, strict=True))
            axes.legend(entries.values(), entries, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
            axes.set(xlabel=metric, ylabel=points[0][0].objective)


def _draw_limit(axes: Axes, constraint: Constraint, measurements: pd.DataFrame) -> None:
    sign = 1 if constraint.is_upper_limit else -1
    limit = float((measurements[constraint.key] + sign * measurements[f"slack_{constraint.key}"]).median())
    axes.plot(limit, measurements["revenue"].max(), alpha=0)  # Extends the axis to the limit.
    axes.axvline(limit, color=BLACK, linestyle="--", linewidth=1)
    left, right = axes.get_xlim()
    axes.axvspan(limit, right if constraint.is_upper_limit else left, color=BLACK, alpha=0.05, linewidth=0)
    axes.set_xlim(left, right)


def _draw_estimate(axes: Axes, x: Mapping[str, Any], y: Mapping[str, Any], **style: Any) -> None:
    """Draw a point with error bars; an open end has none."""
    x_errors, y_errors = (
        np.array(
            [[0.0 if end is None else abs(end - value["mean"])] for end in (value["low"], value["high"])]
        )
        for value in (x, y)
    )
    axes.errorbar(x["mean"], y["mean"], y_errors, x_errors, linestyle="", markersize=5, zorder=3, **style)
