"""`report.html`, `table.md` and `table.tex`."""

import base64
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from emdcli.reporting.figures.figure_writer import FigureWriter
from emdcli.reporting.markup import ReportTable
from emdcli.reporting.terminal_summary import TerminalSummary
from emdcli.storage.files import write_text
from emdcli.storage.run_config import Config, flatten_config
from emdcli.storage.run_directory import format_config


def write_tables(directory: Path, tables: Sequence[ReportTable]) -> None:
    """Write the exported `tables` to `table.md` and `table.tex` in `directory`, if there are any."""
    if tables := [table for table in tables if table.is_exported]:
        first, *rest = tables
        titled = [f"{table.title}:\n\n{table.format_markdown()}" for table in rest]
        write_text(directory / "table.md", "\n".join([first.format_markdown(), *titled]))
        write_text(directory / "table.tex", "\n".join(table.format_latex() for table in tables))


def _create_path_redactor(output_directory: Path, configs: Iterable[Config]) -> Callable[[str], str]:
    """Return a function that reduces each absolute path in a text to its last component."""
    values = [str(output_directory.absolute())]
    for config in configs:
        values.append(config["origin"]["working_folder"] + "/.file")
        for value in flatten_config(config).values():
            values += map(str, value if isinstance(value, list) else [value])
    # A directory's name may contain spaces, so known directories are matched literally, longest first.
    directories = {str(Path(value).parent) for value in values if Path(value).is_absolute()} - {"/"}
    known = [re.escape(name).replace(r"\ ", r"\s+") + "/" for name in sorted(directories, key=len)[::-1]]
    pattern = re.compile(rf"""(?<![^\s=:,'"(\[])(?:{"|".join([*known, "/"])})(?:[^\s/,'"]+/)*(?=[^\s/])""")
    return lambda text: pattern.sub(lambda match: "/" if match[0] == "/" else "…/", text)


def write_page(
    writer: FigureWriter,
    title: str,
    summary: TerminalSummary,
    tables: Sequence[ReportTable],
    configs: dict[str, Config],
) -> None:
    """Write a self-contained `report.html` with the figures drawn so far and `configs` by run name.

    Absolute paths are redacted, because the page is meant to be shared.
    """
    directory = writer.directory
    redact_paths = _create_path_redactor(directory, configs.values())
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("emdcli.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: redact_paths(value) if type(value) is str else value,
    )
    page = environment.get_template("page.html").render(
        title=title,
        summary=summary,
        figures=[
            (caption, Markup(base64.b64encode((directory / f"{name}.png").read_bytes()).decode()))
            for name, caption in writer.captions.items()
        ],
        tables=tables,
        commands=dict.fromkeys(config["origin"]["command"] for config in configs.values()),
        configs={
            name: format_config({key: value for key, value in config.items() if key != "origin"})
            for name, config in configs.items()
        },
    )
    write_text(directory / "report.html", page)
