"""Overlaid curves, and revenue against a swept budget or distance."""

import textwrap
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from emdcli.reporting.equilibrium_revenue import collect_equilibrium_revenues, find_best_truthful_auction
from emdcli.reporting.figures.curves import (
    RUNNING_MAX_CAPTION,
    TRAINING_CAPTION,
    compute_running_max,
    draw_running_max,
    draw_training,
    set_plain_log_ticks,
)
from emdcli.reporting.figures.figure_writer import FigureWriter, cycle_line_styles
from emdcli.reporting.run_groups import RunGroup
from emdcli.storage.run_directory import OutputDirectory

MAX_PANELS = 9
MAX_LINES = 12
LINE_LENGTH = 55
TRADE_OFFS = {
    "search.regret_budget": ("budget", "regret budget", {"regret.mean": "mean regret found"}),
    "search.distance": (
        "fairness",
        "fairness distance d",
        {"regret.mean": "mean regret found", "unfairness.mean": "unfairness"},
    ),
}


def draw_searches(writer: FigureWriter, groups: Sequence[RunGroup]) -> None:
    """Write `curve`: one line per search, in a panel for each combination of the other swept keys."""
    panels: dict[str, dict[str, RunGroup]] = defaultdict(dict)
    has_several_searches = len({group.first.choices["search"] for group in groups}) > 1
    for group in groups:
        panel = (
            group.format_name(without=["search"])
            if has_several_searches and not group.settings.get("label")
            else ""
        )
        panels[panel][group.first.choices["search"] if panel else group.format_name()] = group
    if not 0 < len(panels) <= MAX_PANELS:
        panels = {"": {group.format_name(): group for group in groups}}
    styles = dict(
        zip(
            dict.fromkeys(name for lines in panels.values() for name in lines),
            cycle_line_styles(),
            strict=False,
        )
    )
    has_common_scale = len({group.first.problem_hash for group in groups}) == 1
    curves = []
    with writer.create_figure("curve", RUNNING_MAX_CAPTION, len(panels), sharey=has_common_scale) as all_axes:
        for axes, (title, lines) in zip(all_axes, panels.items(), strict=True):
            for name, group in lines.items():
                curve = compute_running_max(_read_tables(group, "measurements"))
                draw_running_max(
                    axes, curve, group.first.objective, label=_format_legend_label(name), **styles[name]
                )
                curves.append(curve.assign(run=group.format_name()))
            axes.set_title(textwrap.fill(title, LINE_LENGTH))
            if len(lines) <= MAX_LINES:
                axes.legend(loc="lower right")
    OutputDirectory(writer.directory).write_table("curve", pd.concat(curves))


def draw_trainings(writer: FigureWriter, groups: Sequence[RunGroup], name: str) -> None:
    """Draw the figure `name`: training curves in a row of panels per problem. Bands span the seeds."""
    rows: dict[str, list[RunGroup]] = defaultdict(list)
    for group in groups:
        if _read_tables(group, "curve"):
            rows[group.first.problem_hash].append(group)
    if not 0 < len(rows) <= MAX_PANELS:
        return
    with writer.create_figure(
        name, TRAINING_CAPTION, 2 * len(rows), max_columns=2, size=(5.0, 3.0)
    ) as all_axes:
        for index, row in enumerate(rows.values()):
            panels = all_axes[2 * index : 2 * index + 2]
            for group, style in zip(row, cycle_line_styles(), strict=False):
                steps = pd.concat(_read_tables(group, "curve")).groupby("step")
                label = _format_legend_label(group.format_name())
                draw_training(
                    panels,
                    steps.mean().reset_index(),
                    group.first.get_value("regret_budget"),
                    label=label,
                    **style,
                )
                for axes, quantity in zip(panels, ("revenue", "regret"), strict=True):
                    low, high = steps[quantity].min(), steps[quantity].max()
                    axes.fill_between(low.index, low, high, color=style["color"], alpha=0.15, lw=0)
            if len(row) <= MAX_LINES:
                panels[0].legend(loc="lower right", fontsize=7.5)


def draw_trade_offs(writer: FigureWriter, groups: Sequence[RunGroup]) -> None:
    """Draw revenue and its costs against each key of `TRADE_OFFS` that was swept."""
    for key, (name, label, costs) in TRADE_OFFS.items():
        lines: dict[str, list[RunGroup]] = defaultdict(list)
        for group in groups:
            if group.settings.get(key) is not None and group.first.get_value("regret"):
                lines[group.format_name(without=[key, "label"])].append(group)
        if all(len(line) < 2 for line in lines.values()):
            continue
        caption = (
            f"Held-out revenue and regret against the {label}. Bars span the seeds. A solve that did not "
            "converge has no point in equilibrium."
        )
        with writer.create_figure(name, caption, 1 + len(costs), size=(4.2, 3.2)) as panels:
            for (line_name, line), style in zip(lines.items(), cycle_line_styles(), strict=False):
                by_setting = {group.settings[key]: group for group in line}
                _draw_revenues(panels[0], by_setting, f"{line_name}: " if len(lines) > 1 else "", style)
                for axes, quantity in zip(panels[1:], costs, strict=True):
                    _draw_points(axes, by_setting, partial(RunGroup.collect_values, key=quantity), style)
            panels[0].legend(fontsize=7.5)
            for axes, heading in zip(panels, ["revenue", *costs.values()], strict=True):
                axes.set(xlabel=label, ylabel=heading)
                if axes is not panels[0]:
                    axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
                if name == "budget":
                    axes.set_xscale("log")
                    set_plain_log_ticks(axes.xaxis)


def _draw_revenues(axes: Axes, groups: dict[Any, RunGroup], prefix: str, style: dict[str, Any]) -> None:
    """Draw revenue in equilibrium and under truthful bids, and the best truthful auction's if constant."""
    _draw_points(
        axes,
        groups,
        collect_equilibrium_revenues,
        style | {"label": _format_legend_label(f"{prefix}in equilibrium")},
    )
    truthful_style = {
        "markerfacecolor": "white",
        "alpha": 0.5,
        "label": _format_legend_label(f"{prefix}under truthful bids"),
    }
    _draw_points(axes, groups, partial(RunGroup.collect_values, key="revenue.mean"), style | truthful_style)
    references = {find_best_truthful_auction(group.first) for group in groups.values()}
    if len(references) == 1 and (best := references.pop()):
        label = _format_legend_label(f"{prefix}best truthful auction ({best[0]})")
        axes.axhline(best[1], color=style["color"], linestyle=":", linewidth=1, label=label)


def _draw_points(
    axes: Axes,
    groups: dict[Any, RunGroup],
    collect: Callable[[RunGroup], pd.Series[float]],
    style: dict[str, Any],
) -> None:
    """Draw the mean and range over seeds of `collect`, against the swept setting that keys `groups`."""
    points = pd.DataFrame({setting: collect(group) for setting, group in groups.items()}).sort_index(axis=1)
    axes.plot(points.mean(), marker="o", **style)
    axes.vlines(points.columns, points.min(), points.max(), color=style["color"])


def _format_legend_label(name: str) -> str:
    """Wrap and indent `name`: Matplotlib hides a label that starts with an underscore."""
    return textwrap.indent(textwrap.fill(name, LINE_LENGTH), " ")


def _read_tables(group: RunGroup, name: str) -> list[pd.DataFrame]:
    return [table for record in group.records if (table := record.read_table(name)) is not None]
