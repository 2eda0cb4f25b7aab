"""Tables that compare several runs."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from emdcli.reporting.equilibrium_revenue import (
    EQUILIBRIUM_HEADING,
    NOTE,
    TRUTHFUL_BIDS_HEADING,
    build_equilibrium_cells,
    collect_equilibrium_revenues,
    is_manipulable,
)
from emdcli.reporting.estimates import format_estimate, format_mean_and_std
from emdcli.reporting.figures.curves import BAND_LEVEL, compute_half_width
from emdcli.reporting.markup import ReportTable
from emdcli.reporting.run_groups import RunGroup
from emdcli.reporting.run_record import RunRecord
from emdcli.reporting.sections.registry import assign_groups, list_result_keys, select_sections
from emdcli.statistics.formatting import format_interval, format_number, format_upper_bound
from emdcli.storage.run_config import flatten_config, get_swept_settings


def build_comparison_tables(groups: Sequence[RunGroup]) -> list[ReportTable]:
    """Return the comparison table, with one row per group, followed by the sections' tables."""
    references: dict[str, RunGroup] = {}
    objective = " or ".join(dict.fromkeys(group.first.objective for group in groups))
    has_equilibrium_columns = any(is_manipulable(group.first) for group in groups)
    rows = [
        _build_row(
            group, references.setdefault(group.first.problem_hash, group), objective, has_equilibrium_columns
        )
        for group in groups
    ]
    # Columns appear in order of first use, so the trailing ones are added to every row after the sections'.
    blank_row = {heading: "" for row in rows for heading in row}
    published = dict.fromkeys(name for group in groups for name in group.first.config["origin"]["published"])
    for index, group in enumerate(groups):
        metrics = group.first.config["origin"]["published"]
        rows[index] = (
            blank_row | rows[index] | {f"published {name}": str(metrics.get(name, "")) for name in published}
        )
        rows[index]["search, s"] = f"{group.collect_values('seconds.search').mean():.1f}"
    settings = {heading: "" for group in groups for heading in _format_settings(group)}
    rows = [settings | _format_settings(group) | row for group, row in zip(groups, rows, strict=True)]
    notes = _build_notes(groups, rows, objective) + _describe_mismatches(groups)
    return [
        ReportTable("Comparison", rows, notes),
        *(
            table
            for section, members in assign_groups(groups)
            for table in section.build_comparison_tables(members)
        ),
    ]


def _build_notes(groups: Sequence[RunGroup], rows: Sequence[dict[str, str]], objective: str) -> list[str]:
    notes = [
        f"{objective.capitalize()} is a mean per auction or simulation, measured on held-out data: "
        "mean ± standard deviation over repeats (seeds × trials), "
        "or one repeat's confidence interval."
    ]
    if has_equilibrium_columns := any(EQUILIBRIUM_HEADING in row for row in rows):
        notes.append(NOTE)
    if any(row["margin"] for row in rows):
        notes.append(
            "Repeats share their held-out data, so their spread leaves out its sampling error. "
            "Each one's own confidence interval lies within the margin."
        )
    if any(row["margin"] and group.has_open_interval for row, group in zip(rows, groups, strict=True)):
        notes.append("Where values are capped and the intervals have no upper end, the margin is one-sided.")
    if any(group.first.is_estimate_only for group in groups):
        notes.append("Some of these runs give only estimates: their intervals carry no guarantee.")
    if any(row["difference"] for row in rows):
        notes.append(
            "Differences are from the first row of the same domain, paired by seed and trial"
            + (
                f", with a {BAND_LEVEL:.0%} interval over repeats."
                if any(row["repeats"] for row in rows)
                else "."
            )
        )
        if has_equilibrium_columns:
            notes.append("Between auctions, the difference is that of revenue in equilibrium.")
    if any(row.get("gain") for row in rows):
        notes.append("Gain is the paired difference from the run's baseline design, in the same units.")
    return notes


def _build_row(
    group: RunGroup, reference: RunGroup, objective: str, has_equilibrium_columns: bool
) -> dict[str, str]:
    revenues = group.collect_revenues()
    is_pooled = len(revenues) > 1
    differences = (revenues - reference.collect_revenues()).dropna()
    row = {"repeats": str(len(revenues)) if is_pooled else ""}
    if has_equilibrium_columns and group.first.get_value("regret"):
        row, objective = row | build_equilibrium_cells(group), TRUTHFUL_BIDS_HEADING
        if reference.first.get_value("regret"):
            differences = (
                collect_equilibrium_revenues(group) - collect_equilibrium_revenues(reference)
            ).dropna()
    row |= {
        objective: format_mean_and_std(revenues, 4)
        if is_pooled
        else format_estimate(group.first.get_value("revenue")),
        "margin": format_upper_bound(group.compute_margin(), 2) if is_pooled else "",
        "published revenue": "",  # Fixes the column's position.
        "difference": "" if group is reference else _format_paired_difference(differences),
    }
    for section in select_sections(group.first):
        row |= section.build_comparison_cells(group)
    return row


def _format_settings(group: RunGroup) -> dict[str, str]:
    if group.settings.get("label"):
        return {"run": str(group.settings["label"])}
    return {key: "" if value is None else str(value) for key, value in group.settings.items()}


def _format_paired_difference(differences: pd.Series[float]) -> str:
    if len(differences) < 2:
        return format_number(float(differences.mean()), 2)
    mean, half_width = (
        float(differences.mean()),
        float(compute_half_width(differences.std(), len(differences))),
    )
    return format_interval(mean, mean - half_width, mean + half_width, digits=2)


def _describe_mismatches(groups: Sequence[RunGroup]) -> list[str]:
    notes = []
    if len({group.first.problem_hash for group in groups}) > 1:
        notes.append(
            "These runs differ in domain, values or equilibrium, so not all revenues can be compared."
        )
    audits = {
        (group.first.hash_settings(["certifier"]), group.first.get_value("fresh_samples")) for group in groups
    }
    if len(audits) > 1:
        notes.append(
            "These runs differ in their audit (the certifier, its settings or its number of draws), "
            "so compare with care."
        )
    return notes


def build_results_table(records: Sequence[RunRecord]) -> pd.DataFrame:
    """Return `results.csv`: one row per run, finished or not, with its swept settings and its metrics."""
    keys = ["equilibrium_revenue", "revenue", *list_result_keys(), "simulations", "seconds"]
    rows = []
    for record, settings in zip(
        records, get_swept_settings([record.config for record in records]), strict=True
    ):
        row: dict[str, Any] = {
            "folder": record.directory.path.name,
            **settings,
            "status": record.summary["status"],
        }
        if row["status"] == "finished":
            metrics = flatten_config(
                {key: record.summary[key] for key in keys if record.get_value(key) is not None}
            )
            metrics |= {
                f"theta_{index}": value for index, value in enumerate(record.get_value("theta") or [])
            }
            row |= {
                key.replace(".", "_"): value for key, value in metrics.items() if not isinstance(value, list)
            }
        rows.append(row)
    return pd.DataFrame(rows, dtype=object).rename(
        columns={"revenue_mean": "revenue", "equilibrium_revenue_mean": "equilibrium_revenue"}
    )
