"""A learned auction's revenue, regret and training curve, beside the truthful baselines."""

from collections.abc import Sequence
from typing import Any

from emdcli.reporting.equilibrium_revenue import (
    EQUILIBRIUM_HEADING,
    NOTE,
    TRUTHFUL_BIDS_HEADING,
    format_best_truthful_auction,
    format_equilibrium_revenue,
    format_utility_loss,
    is_manipulable,
)
from emdcli.reporting.estimates import describe_intervals, format_estimate, format_mean_and_std
from emdcli.reporting.markup import ReportTable
from emdcli.reporting.run_groups import RunGroup
from emdcli.reporting.run_record import RunRecord
from emdcli.reporting.sections.base import ReportSection
from emdcli.statistics.formatting import (
    format_interval,
    format_lower_bound,
    format_number,
    format_percentage,
    format_upper_bound,
)
lazy from emdcli.reporting.figures.auction import draw_allocations
lazy from emdcli.reporting.figures.comparison import draw_trade_offs, draw_trainings
lazy from emdcli.reporting.figures.curves import TRAINING_CAPTION, draw_training
lazy from emdcli.reporting.figures.figure_writer import BLUE, FigureWriter

POOLED_COLUMNS = {
    "mean regret": "regret.mean",
    "largest regret": "regret.max",
    "mean bound": "regret.bound_mean",
    "IR violation": "ir_violation.mean",
    "unfairness": "unfairness.mean",
}
"""Summary keys that a comparison averages over seeds, by heading."""


class AuctionSection(ReportSection):
    result_keys = ("regret", "ir_violation", "unfairness", "parameter_count")

    def build_facts(self, record: RunRecord) -> dict[str, str]:
        regret, violation = record.get_value("regret"), record.get_value("ir_violation")
        if regret is None:
            return {"Mechanism": "saved as mechanism.npz"}
        facts = _build_revenue_facts(record) | {
            "Regret found": f"mean {_format_mean_regret(regret)}, "
            f"99th percentile {format_number(regret['p99'], 3)}, "
            f"largest {format_lower_bound(regret['max'], 3)}",
        }
        if "bound_mean" in regret:
            facts["Regret bound"] = (
                f"mean {format_upper_bound(regret['bound_mean'], 3)}, "
                f"largest {format_upper_bound(regret['bound_max'], 3)}"
            )
        facts["Worst regret"] = _format_worst_regret(record)
        violation_rate = format_percentage(violation["rate"], 3)
        facts["IR violation"] = f"mean {format_number(violation['mean'], 3)}, for {violation_rate} of bidders"
        facts["Unfairness"] = _format_unfairness(record)
        baselines = (
            f"{name} {format_estimate(value)}"
            for name, value in (record.get_value("baselines") or {}).items()
        )
        facts["Baselines"] = "; ".join(baselines)
        if optimum := record.get_value("optimum"):
            facts["Optimum"] = f"{format_number(optimum['revenue'])} ({optimum['source']})"
        return facts

    def build_tables(self, record: RunRecord) -> list[ReportTable]:
        return [] if record.get_value("regret") is None else [_build_revenue_table(record)]

    def draw_figures(self, writer: FigureWriter, record: RunRecord) -> None:
        draw_allocations(writer, {"": record})
        if (curve := record.read_table("curve")) is not None:
            with writer.create_figure("curve", TRAINING_CAPTION, 2, size=(4.6, 3.3)) as panels:
                draw_training(panels, curve, record.get_value("regret_budget"), color=BLUE)

    def build_comparison_cells(self, group: RunGroup) -> dict[str, str]:
        cells = {}
        for heading, key in POOLED_COLUMNS.items():
            values = group.collect_values(key)
            formatter = format_upper_bound if key == "regret.bound_mean" else format_number
            is_shown = values.any() or key == "regret.mean"
            cells[heading] = format_mean_and_std(values, 3, formatter) if is_shown else ""
        if len(group.records) == 1 and group.first.get_value("regret"):
            cells["mean regret"] = _format_mean_regret(group.first.summary["regret"])
        return cells | {"parameters": f"{group.first.get_value('parameter_count'):,}"}

    def build_comparison_tables(self, groups: Sequence[RunGroup]) -> list[ReportTable]:
        # The optimum also depends on the fairness distance, which `problem_hash` excludes.
        cases = {
            (group.first.problem_hash, *_select_problem_settings(group).items()): group for group in groups
        }
        rows = [
            _select_problem_settings(group) | baselines
            for group in cases.values()
            if (baselines := _format_baselines(group.first))
        ]
        return [ReportTable("Revenue of exactly truthful auctions, whose regret is 0", rows)] if rows else []

    def draw_comparison_figures(self, writer: FigureWriter, groups: Sequence[RunGroup]) -> None:
        draw_trade_offs(writer, groups)
        draw_allocations(writer, {group.format_name(): group.first for group in groups})
        draw_trainings(writer, groups, "training" if "curve" in writer.captions else "curve")


def _build_revenue_facts(record: RunRecord) -> dict[str, str]:
    revenue = format_estimate(record.get_value("revenue"))
    if not is_manipulable(record):
        return {"Revenue": revenue}
    loss = format_utility_loss(record)
    return {
        "Revenue in equilibrium": format_equilibrium_revenue(record) + (loss and f", utility loss {loss}"),
        "Best truthful auction": format_best_truthful_auction(record),
        "Revenue under truthful bids": revenue,
    }


def _build_revenue_table(record: RunRecord) -> ReportTable:
    regret = record.summary["regret"]
    has_both_revenues = is_manipulable(record)
    headings = (EQUILIBRIUM_HEADING, TRUTHFUL_BIDS_HEADING) if has_both_revenues else ("revenue", "revenue")
    learned_row = {
        "mechanism": record.config["label"] or record.choices["search"],
        headings[0]: format_equilibrium_revenue(record),
        "utility loss": format_utility_loss(record) if has_both_revenues else "",
        headings[1]: format_estimate(record.get_value("revenue")),
        "mean regret": _format_mean_regret(regret),
        "99th percentile": format_number(regret["p99"], 3),
        "largest": format_lower_bound(regret["max"], 3),
        "mean bound": format_upper_bound(regret.get("bound_mean"), 3),
        "largest bound": format_upper_bound(regret.get("bound_max"), 3),
        "worst of any profile": _format_worst_regret(record),
        "IR violation": format_number(record.get_value("ir_violation.mean"), 3),
        "IR violation rate": format_percentage(record.get_value("ir_violation.rate"), 3),
        "unfairness": _format_unfairness(record),
    }
    note = (
        f"Regret is per bidder, as found by certifier={record.choices['certifier']} on {regret['samples']:,} "
        f"profiles. {describe_intervals(record)}; a bare revenue is exact."
    )
    baseline_rows = [
        {"mechanism": name, **dict.fromkeys(headings, revenue), "mean regret": "0"}
        for name, revenue in _format_baselines(record).items()
    ]
    return ReportTable(
        "Revenue and regret", [learned_row, *baseline_rows], [note, NOTE] if has_both_revenues else [note]
    )


def _format_baselines(record: RunRecord) -> dict[str, str]:
    """Return the revenues of the exactly truthful baselines and the known optimum, by name."""
    revenues = {name: format_estimate(value) for name, value in (record.get_value("baselines") or {}).items()}
    if optimum := record.get_value("optimum"):
        revenues["Optimum" if optimum["proved"] else "Optimum (conjectured)"] = format_number(
            optimum["revenue"]
        )
    return revenues


def _select_problem_settings(group: RunGroup) -> dict[str, str]:
    keys = [key for key in group.settings if key.partition(".")[0] in ("setting", "domain", "values")]
    keys += [key for key in group.settings if key == "search.distance"]
    return {key: str(group.settings[key]) for key in keys if group.settings[key] is not None}


def _format_mean_regret(regret: dict[str, Any]) -> str:
    """Format the mean regret found, with its interval if the summary has one."""
    if regret.get("low") is None:
        return format_number(regret["mean"], 3)
    return format_interval(regret["mean"], regret["low"], regret.get("high"), 3)


def _format_worst_regret(record: RunRecord) -> str:
    """Format the bounds on the maximum regret over all profiles."""
    worst = record.get_value("regret.worst")
    if not worst:
        return ""
    return format_interval(None, worst["found"], worst["bound"]) + (" (open)" if worst["open"] else "")


def _format_unfairness(record: RunRecord) -> str:
    unfairness = record.get_value("unfairness")
    return (
        f"{format_number(unfairness['mean'], 3)} (≤ {format_upper_bound(unfairness['high'], 3)})"
        if unfairness
        else ""
    )
