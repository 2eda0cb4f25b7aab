"""The progress and cost of a search over parameters."""

from collections.abc import Sequence

from emdcli.reporting.run_groups import RunGroup
from emdcli.reporting.run_record import RunRecord
from emdcli.reporting.sections.base import ReportSection
lazy from emdcli.reporting.figures.comparison import draw_searches
lazy from emdcli.reporting.figures.curves import RUNNING_MAX_CAPTION, compute_running_max, draw_running_max
lazy from emdcli.reporting.figures.figure_writer import BLUE, FigureWriter
lazy from emdcli.reporting.figures.game import draw_density, draw_measurements


class ParameterSearchSection(ReportSection):
    def build_facts(self, record: RunRecord) -> dict[str, str]:
        return {"Simulations": f"{record.summary['simulations']:,} in the search"}

    def draw_figures(self, writer: FigureWriter, record: RunRecord) -> None:
        if "density" in record.config["origin"]["pictures"]:
            draw_density(writer, record)
        if (measurements := record.read_table("measurements")) is None:
            return
        curve = compute_running_max([measurements])
        record.directory.write_table("curve", curve)
        is_univariate = len(record.summary["parameters"]) == 1 and len(measurements) > 1
        with writer.create_figure("curve", RUNNING_MAX_CAPTION, 1 + is_univariate) as panels:
            draw_running_max(panels[0], curve, record.objective, color=BLUE)
            if is_univariate:
                draw_measurements(panels[1], measurements, record)

    def draw_comparison_figures(self, writer: FigureWriter, groups: Sequence[RunGroup]) -> None:
        draw_searches(writer, groups)
