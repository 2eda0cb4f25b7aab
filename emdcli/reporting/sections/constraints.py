"""The recommended design's further metrics, its constraints, and their trade-off with the objective."""

from collections.abc import Sequence
from typing import Any

from emdcli.reporting.estimates import describe_intervals, format_estimate, format_mean_and_std
from emdcli.reporting.markup import ReportTable
from emdcli.reporting.run_groups import RunGroup
from emdcli.reporting.run_record import RunRecord
from emdcli.reporting.sections.base import ReportSection
lazy from emdcli.games.constraints import Constraint
lazy from emdcli.reporting.figures.figure_writer import FigureWriter
lazy from emdcli.reporting.figures.trade_off import draw_frontier, draw_trade_off

STATUS_TEXT = {"feasible": "feasible", "infeasible": "infeasible", "not_proved": "not proved feasible"}


class ConstraintSection(ReportSection):
    result_keys = ("metrics", "feasibility")

    def build_facts(self, record: RunRecord) -> dict[str, str]:
        facts = {}
        for name in _list_metrics(record):
            baseline = format_estimate(record.summary.get("baseline_metrics", {}).get(name))
            value = format_estimate(record.summary["metrics"][name])
            facts[f"Metric {name}"] = f"{value}; baseline {baseline}" if baseline else value
        if rows := record.get_value("constraints"):
            status = record.summary["feasibility"]
            deciding = ", ".join(_format_constraint(row) for row in rows if row["feasibility"] == status)
            facts["Constraints"] = f"{STATUS_TEXT[status]}: {deciding}"
        elif record.get_value("all_designs_infeasible"):
            facts["Constraints"] = "infeasible at every design of the grid"
        return facts

    def build_tables(self, record: RunRecord) -> list[ReportTable]:
        rows = [
            {"constraint": _format_constraint(row)}
            | {key: format_estimate(row[key]) for key in ("value", "threshold", "slack")}
            | {"result": STATUS_TEXT[row["feasibility"]]}
            for row in record.get_value("constraints") or []
        ]
        if not rows:
            return []
        note = (
            f"{describe_intervals(record)}, together with the objective's. "
            "A value is that of the equilibrium that is worst for its constraint."
        )
        return [ReportTable("Constraints at the chosen design", rows, [note])]

    def draw_figures(self, writer: FigureWriter, record: RunRecord) -> None:
        if record.config.get("constraints"):
            draw_trade_off(writer, record)

    def build_comparison_cells(self, group: RunGroup) -> dict[str, str]:
        trials = [table for record in group.records if (table := record.read_table("trials")) is not None]
        cells = {}
        # A row of several trials pools their designs, whereas the summary's metrics are those of one.
        for name in _list_metrics(group.first) if all(len(table) == 1 for table in trials) else []:
            estimate = format_estimate(group.first.summary["metrics"][name])
            means = group.collect_values(f"metrics.{name}.mean")
            cells[f"metric {name}"] = format_mean_and_std(means, 4) if len(means) > 1 else estimate
        statuses = [status for table in trials for status in table.get("feasibility", [])]
        cells["constraints"] = ", ".join(
            f"{statuses.count(status)} {text}" if len(statuses) > 1 else text
            for status, text in STATUS_TEXT.items()
            if status in statuses
        )
        return cells

    def draw_comparison_figures(self, writer: FigureWriter, groups: Sequence[RunGroup]) -> None:
        if len(constrained := [group for group in groups if group.first.get_value("constraints")]) > 1:
            draw_frontier(writer, constrained)


def _list_metrics(record: RunRecord) -> list[str]:
    return [name for name in record.summary.get("metrics", {}) if name != record.objective]


def _format_constraint(row: dict[str, Any]) -> str:
    return str(Constraint(row["metric"], row["kind"], row["limit"]))
