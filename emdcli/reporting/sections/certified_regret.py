"""Proved upper bounds on a mechanism's regret, by bidder."""

from collections.abc import Sequence

from emdcli.reporting.equilibrium_revenue import (
    EQUILIBRIUM_HEADING,
    TRUTHFUL_BIDS_HEADING,
    format_equilibrium_revenue,
)
from emdcli.reporting.estimates import format_estimate
from emdcli.reporting.markup import ReportTable
from emdcli.reporting.run_groups import RunGroup
from emdcli.reporting.run_record import RunRecord
from emdcli.reporting.sections.base import ReportSection
from emdcli.statistics.formatting import format_number, format_upper_bound
lazy from emdcli.reporting.figures.auction import draw_misreports
lazy from emdcli.reporting.figures.figure_writer import FigureWriter

TITLE = "Certified regret by bidder"
NOTE = (
    "Means over profiles. Empirical regret is what gradient ascent from the truthful bid finds; "
    "certified regret is the proved upper bound."
)


class CertifiedRegretSection(ReportSection):
    def build_tables(self, record: RunRecord) -> list[ReportTable]:
        rows = _build_bidder_rows(record)
        return [ReportTable(TITLE, rows, [NOTE])] if rows else []

    def draw_figures(self, writer: FigureWriter, record: RunRecord) -> None:
        if record.get_value("regret.bound_mean") is not None:
            draw_misreports(writer, {"": record})

    def build_comparison_tables(self, groups: Sequence[RunGroup]) -> list[ReportTable]:
        rows = [
            {"run": group.format_name()} | row for group in groups for row in _build_bidder_rows(group.first)
        ]
        return [ReportTable(TITLE, rows, [NOTE])] if rows else []

    def draw_comparison_figures(self, writer: FigureWriter, groups: Sequence[RunGroup]) -> None:
        certified = [group for group in groups if group.first.get_value("regret.bound_mean")]
        draw_misreports(writer, {group.format_name(): group.first for group in certified})


def _build_bidder_rows(record: RunRecord) -> list[dict[str, str]]:
    return [
        {
            "bidder": str(bidder["bidder"]),
            "solve time, s": format_number(bidder["seconds_mean"], 3),
            EQUILIBRIUM_HEADING: format_equilibrium_revenue(record),
            TRUTHFUL_BIDS_HEADING: format_estimate(record.get_value("revenue")),
            "empirical regret": format_number(bidder.get("empirical_mean"), 3),
            "certified regret": format_upper_bound(bidder["bound_mean"], 3),
            "empirical / certified": _format_ratio(bidder.get("empirical_mean"), bidder["bound_mean"]),
            "open brackets": str(bidder["open"]),
        }
        for bidder in record.get_value("regret.bidders") or []
        if "bound_mean" in bidder
    ]


def _format_ratio(numerator: float | None, denominator: float) -> str:
    return f"{numerator / denominator:.2f}" if numerator is not None and denominator else ""
