"""The choices of each config group, read from the YAML files so that `emd list` does not import Hydra."""

from collections.abc import Sequence
from pathlib import Path

GROUPS = ("domain", "setting", "values", "search", "equilibrium", "certifier", "experiment")


def list_choices(group: str, directories: Sequence[Path]) -> dict[str, Path]:
    """Return the YAML file of each choice in `group`, by name."""
    files = sorted(file for directory in directories for file in (directory / group).glob("*.yaml"))
    return {file.stem: file for file in files if not file.name.startswith("_")}


def read_description(file: Path) -> str:
    """Return the first comment of a config file."""
    first_lines = file.read_text("utf-8-sig").splitlines()[:2]
    comments = [line[1:].strip() for line in first_lines if line.startswith("#") and "@package" not in line]
    return comments[0] if comments else ""


def format_choices(groups: Sequence[str], directories: Sequence[Path]) -> str:
    sections = []
    for group in groups:
        choices = list_choices(group, directories)
        width = max(map(len, choices), default=0)
        lines = [f"  {name:{width}}  {read_description(file)}" for name, file in choices.items()]
        sections.append("\n".join([f"{group}=", *lines]))
    return "\n\n".join(sections)
