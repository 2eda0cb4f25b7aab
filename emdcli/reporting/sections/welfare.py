"""An auction's welfare, and the frontier of a sweep over `domain.welfare_weight`."""

from collections.abc import Sequence

from emdcli.reporting.estimates import format_estimate, format_mean_and_std
from emdcli.reporting.run_groups import RunGroup
from emdcli.reporting.run_record import RunRecord
from emdcli.reporting.sections.base import ReportSection
lazy from emdcli.reporting.figures.figure_writer import FigureWriter
lazy from emdcli.reporting.figures.frontier import draw_frontier


class WelfareSection(ReportSection):
    result_keys = ("welfare",)

    def build_facts(self, record: RunRecord) -> dict[str, str]:
        return {_get_heading(record).capitalize(): format_estimate(record.get_value("welfare"))}

    def build_comparison_cells(self, group: RunGroup) -> dict[str, str]:
        if not any(key in group.settings for key in ("domain.welfare_weight", "domain.objective")):
            return {}
        means, single = (
            group.collect_values("welfare.mean"),
            format_estimate(group.first.get_value("welfare")),
        )
        return {_get_heading(group.first): format_mean_and_std(means, 4) if len(means) > 1 else single}

    def draw_comparison_figures(self, writer: FigureWriter, groups: Sequence[RunGroup]) -> None:
        draw_frontier(writer, groups)


def _get_heading(record: RunRecord) -> str:
    return "welfare" if record.get_value("truthful") else "welfare under truthful bids"
