"""The recommended design θ, its objective, and its gain over the baseline."""

from collections.abc import Sequence

from emdcli.reporting.estimates import format_estimate, format_mean_and_std
from emdcli.reporting.markup import ReportTable
from emdcli.reporting.run_groups import RunGroup
from emdcli.reporting.run_record import RunRecord
from emdcli.reporting.sections.base import ReportSection
from emdcli.statistics.formatting import format_design, format_exact

MAX_INLINE_PARAMETERS = 3
"""Larger designs go in a table of their own, so that the comparison table fits a terminal."""
MAX_PRINTED_ROWS = 24
DESIGN_NOTE = (
    "Each run's recommended design, evaluated on held-out data. Gain is the paired difference from the "
    "baseline design, in the objective's units."
)


class DesignSection(ReportSection):
    result_keys = ("gain",)

    def build_facts(self, record: RunRecord) -> dict[str, str]:
        baseline = _format_named_design(record, "baseline.theta")
        return {
            "Design": _format_named_design(record, "theta"),
            record.objective.capitalize(): format_estimate(record.get_value("revenue")),
            "Baseline": baseline and f"{format_estimate(record.get_value('baseline.revenue'))} at {baseline}",
            "Gain": format_estimate(record.get_value("gain")),
        }

    def build_comparison_cells(self, group: RunGroup) -> dict[str, str]:
        gains = group.collect_values("gain.mean")
        if _has_several_trials(group):
            gain = ""  # The row pools all trials, whereas the summary's gain is that of one design.
        elif len(gains) > 1:
            gain = format_mean_and_std(gains, 4)
        else:
            gain = format_estimate(group.first.get_value("gain"))
        return {
            "gain": gain,
            "design": _format_named_design(group.first, "theta") if _fits_row(group) else "",
        }

    def build_comparison_tables(self, groups: Sequence[RunGroup]) -> list[ReportTable]:
        if all(map(_fits_row, groups)):
            return []
        has_seeds = any(len(group.records) > 1 for group in groups)
        rows = []
        for group in groups:
            for record in group.records:
                row = {
                    "run": group.format_name(),
                    "seed": str(record.config["seed"]) if has_seeds else "",
                    record.objective: format_estimate(record.get_value("revenue")),
                    "gain": format_estimate(record.get_value("gain")),
                }
                for name, value in zip(record.summary["parameters"], record.summary["theta"], strict=True):
                    row[f"θ: {name}" if name in row else name] = format_exact(value)
                rows.append(row)
        return [
            ReportTable(
                "Design and gain of each run", rows, [DESIGN_NOTE], is_printed=len(rows) <= MAX_PRINTED_ROWS
            )
        ]


def _format_named_design(record: RunRecord, key: str) -> str:
    theta = record.get_value(key)
    return format_design(record.summary["parameters"], theta) if theta else ""


def _has_several_trials(group: RunGroup) -> bool:
    return len(group.collect_revenues()) > len(group.records)


def _fits_row(group: RunGroup) -> bool:
    """Whether one short design describes every repeat of `group`."""
    theta = group.first.summary["theta"]
    return (
        len(theta) <= MAX_INLINE_PARAMETERS
        and not _has_several_trials(group)
        and all(record.summary["theta"] == theta for record in group.records)
    )
