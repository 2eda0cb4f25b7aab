"""A run's result and guarantees, for the terminal and the top of the HTML page."""

import shutil
import textwrap
from dataclasses import dataclass, field

from emdcli.reporting.markup import ReportTable, sanitize_line
from emdcli.reporting.run_record import RunRecord
from emdcli.reporting.sections.registry import select_sections


@dataclass
class TerminalSummary:
    """Warnings, labelled facts or a comparison table, and guarantees. Incomplete if any job is unfinished."""

    warnings: list[str]
    facts: dict[str, str] = field(default_factory=dict)
    table: ReportTable | None = None
    guarantees: list[str] = field(default_factory=list)
    is_complete: bool = True
    detail_tables: list[ReportTable] = field(default_factory=list)

    def format_text(self) -> str:
        """Return the summary as plain text, wrapped to the terminal width."""
        width = max(map(len, self.facts), default=0)
        sections = [
            _wrap_paragraphs([f"Warning: {warning}" for warning in self.warnings]),
            "\n".join(sanitize_line(f"{name:{width}}  {value}") for name, value in self.facts.items()),
            self.table.format_text() if self.table else "",
            *(f"{table.title}:\n{table.format_text()}" for table in self.detail_tables),
            _wrap_paragraphs(self.guarantees),
        ]
        return "\n\n".join(section for section in sections if section)


def _wrap_paragraphs(sentences: list[str]) -> str:
    width = min(110, shutil.get_terminal_size((110, 24)).columns)
    wrapper = textwrap.TextWrapper(
        width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(wrapper.fill(sanitize_line(sentence)) for sentence in sentences)


def build_terminal_summary(record: RunRecord) -> TerminalSummary:
    """Return the summary of the finished run `record`."""
    facts: dict[str, str] = {}
    for section in select_sections(record):
        facts |= section.build_facts(record)
    seconds = record.summary["seconds"]
    facts["Time"] = f"{seconds['search']:.1f} s searching, {seconds['certify']:.1f} s certifying"
    facts = {name: value for name, value in facts.items() if value}
    return TerminalSummary(record.summary["warnings"], facts, guarantees=record.summary["guarantees"])
