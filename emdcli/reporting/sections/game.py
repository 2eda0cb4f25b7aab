"""The empirical game at the recommended design: its profiles, equilibria and better-response graph."""

from typing import Any

lazy import pandas as pd

from emdcli.reporting.estimates import describe_intervals
from emdcli.reporting.markup import ReportTable
from emdcli.reporting.run_record import RunRecord
from emdcli.reporting.sections.base import ReportSection
from emdcli.statistics.formatting import format_exact, format_interval, format_number
lazy from emdcli.reporting.figures.figure_writer import FigureWriter
lazy from emdcli.reporting.figures.game import draw_graph

MAX_ROWS = 200
TITLES = {
    "profiles": "Profiles at the chosen design",
    "concepts": "The chosen design under each solution concept",
    "concept_equilibria": "The equilibrium that attains each concept's value",
    "mixed": "Mixed equilibria found",
    "subgames": "Complete subgames",
    "candidates": "Equilibria of the subgames, tested in the whole game",
    "next_profiles": "Profiles to simulate next",
    "trials": "Each trial's design",
}
"""Table titles by CSV file name."""


class GameSection(ReportSection):
    def build_facts(self, record: RunRecord) -> dict[str, str]:
        concepts = record.read_table("concepts")
        if concepts is None or record.read_table("concept_equilibria") is None:
            return {}
        selected, *others = concepts.to_dict("records")
        case = record.get_value("equilibrium.case")
        facts = {f"{case.capitalize()} {selected['concept']}": selected["equilibrium"]}
        return facts | {f"Gain under {row['concept']}": _format_gain(row) for row in others if "gain" in row}

    def build_tables(self, record: RunRecord) -> list[ReportTable]:
        tables = [
            _convert_csv_table(name, frame, record)
            for name in TITLES
            if (frame := record.read_table(name)) is not None and not frame.empty
        ]
        for table in tables[1:]:
            table.is_exported = False
        return tables

    def draw_figures(self, writer: FigureWriter, record: RunRecord) -> None:
        draw_graph(writer, record)


def _format_gain(row: Any) -> str:
    statuses = {row["status"], row["baseline_status"]}
    if "none" in statuses:
        return "undefined: the chosen design or the baseline has no such equilibrium"
    gain = format_interval(row["gain"], row["low_gain"], row["high_gain"])
    if "undecided" in statuses:
        return f"{gain}, if both designs have such an equilibrium"
    return gain if row["complete"] else f"{gain}, from an incomplete list of equilibria"


def _convert_csv_table(name: str, frame: pd.DataFrame, record: RunRecord) -> ReportTable:
    """Name the parameters and the objective, and merge each interval's three columns into one."""
    notes = [f"{describe_intervals(record)}."]
    if name == "concepts" and "ranges_over" in frame:
        notes += [f"{row['concept']} ranges over {row['ranges_over']}." for row in frame.to_dict("records")]
        frame = frame.drop(columns="ranges_over")
    if len(frame) > MAX_ROWS:
        order = "with the least regret" if "regret" in frame else "that come first"
        notes.append(f"These are the {MAX_ROWS} of {len(frame):,} rows of {name}.csv {order}.")
        frame = frame.nsmallest(MAX_ROWS, "regret") if "regret" in frame else frame.head(MAX_ROWS)
    headings = {
        f"theta_{index}": f"θ: {parameter}" if parameter in frame else parameter
        for index, parameter in enumerate(record.summary["parameters"])
    }
    headings |= {"revenue": record.objective, "fresh_revenue": f"fresh {record.objective}"}
    if "fresh_revenue" in frame:
        headings["revenue"] = "measured in the search"
    bound_columns = {column: (f"low_{column}", f"high_{column}") for column in frame}
    bound_columns |= {"revenue": ("low", "high"), "fresh_revenue": ("fresh_low", "fresh_high")}
    hidden = {column for pair in bound_columns.values() for column in pair}
    if name == "profiles":
        hidden.add("weight")

    def format_cell(row: Any, column: str) -> str:
        if isinstance(row[column], bool):
            return "yes" if row[column] else "no"
        if column.startswith("theta_"):
            return format_exact(row[column])
        low, high = (row.get(bound) for bound in bound_columns[column])
        if pd.isna(low) or pd.isna(high):
            return format_number(row[column])
        return format_interval(row[column], low, high)

    columns = [str(column) for column in frame if column not in hidden]
    rows = [
        {headings.get(column, column): format_cell(row, column) for column in columns}
        for row in frame.to_dict("records")
    ]
    return ReportTable(TITLES[name], rows, notes)
