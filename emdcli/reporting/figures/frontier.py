"""Revenue against welfare, over a sweep of `domain.welfare_weight`."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from emdcli.reporting.figures.figure_writer import FigureWriter, cycle_line_styles
from emdcli.reporting.run_groups import RunGroup

WEIGHT_KEY = "domain.welfare_weight"
CAPTION = (
    "Held-out revenue and welfare under truthful bids, labelled with domain.welfare_weight. Bars span the "
    "confidence intervals of all seeds; an open end has no bar."
)
EQUILIBRIUM_CAPTION = " A cross is a network's revenue in equilibrium; the comparison table has its regret."


def draw_frontier(writer: FigureWriter, groups: Sequence[RunGroup]) -> None:
    """Draw `frontier`, with a line for each combination of the other swept keys, if the weight was swept."""
    lines: dict[str, list[RunGroup]] = defaultdict(list)
    for group in groups:
        if group.settings.get(WEIGHT_KEY) is not None and group.first.get_value("welfare"):
            lines[group.format_name(without=[WEIGHT_KEY, "label"])].append(group)
    if all(len(line) < 2 for line in lines.values()):
        return
    has_networks = not all(line[0].first.get_value("truthful") for line in lines.values())
    with writer.create_figure("frontier", CAPTION + EQUILIBRIUM_CAPTION * has_networks, 1) as (axes,):
        for (name, line), style in zip(lines.items(), cycle_line_styles(), strict=False):
            line.sort(key=lambda group: group.settings[WEIGHT_KEY])
            welfare, revenue = (
                np.array([_summarise_estimates(group, key) for group in line]).T
                for key in ("welfare", "revenue")
            )
            axes.errorbar(
                welfare[0], revenue[0], revenue[1:], welfare[1:], marker="o", label=f" {name}", **style
            )
            for group, x, y in zip(line, welfare[0], revenue[0], strict=True):
                axes.annotate(f"{group.settings[WEIGHT_KEY]:g}", (x, y), (4, 4), textcoords="offset points")
                if not group.first.get_value("truthful") and group.first.get_value(
                    "equilibrium_revenue.converged"
                ):
                    axes.plot(
                        x, group.collect_values("equilibrium_revenue.mean").mean(), "x", color=style["color"]
                    )
        axes.set(xlabel="welfare", ylabel="revenue")
        axes.margins(0.08)
        if len(lines) > 1:
            axes.legend()


def _summarise_estimates(group: RunGroup, key: str) -> tuple[float, float, float]:
    """Return the mean over seeds, and its distances to the lowest and highest ends of their intervals."""
    mean, low, high = (group.collect_values(f"{key}.{end}") for end in ("mean", "low", "high"))
    return mean.mean(), mean.mean() - low.min(), high.max() - mean.mean() if len(high) else 0.0
