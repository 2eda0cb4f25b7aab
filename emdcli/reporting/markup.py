"""A table in plain text, Markdown or LaTeX, with all cell content escaped."""

import re
from dataclasses import dataclass, field

MARKDOWN_SPECIAL = re.compile(r"[\\`*\[\]<>|&$~]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")
LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
    | {"±": r"$\pm$", "×": r"$\times$", "≤": r"$\le$", "≥": r"$\ge$", "−": "$-$", "–": "--", "∞": r"$\infty$"}
    | {"θ": r"$\theta$", "ε": r"$\varepsilon$", "δ": r"$\delta$", "α": r"$\alpha$", "σ": r"$\sigma$"}
)


@dataclass
class ReportTable:
    title: str
    rows: list[dict[str, str]]
    """Cells by column name. A column that is empty in every row is omitted."""
    notes: list[str] = field(default_factory=list)
    is_exported: bool = True
    """Whether `table.md` and `table.tex` include the table. The HTML page always does."""
    is_printed: bool = False
    """Whether the terminal summary of a comparison prints the table after the main one."""

    @property
    def header(self) -> list[str]:
        names = dict.fromkeys(name for row in self.rows for name in row)
        return [name for name in names if any(row.get(name) for row in self.rows)]

    @property
    def cells(self) -> list[list[str]]:
        header = self.header
        return [[sanitize_line(row.get(name, "")) for name in header] for row in self.rows]

    def format_text(self) -> str:
        """Return aligned columns, followed by the notes."""
        lines = [list(map(sanitize_line, self.header)), *self.cells]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        padded = ["  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines]
        return "\n".join(padded + self.notes)

    def format_markdown(self) -> str:
        """Return a pipe table, followed by the notes."""
        header, *body = ([_escape_markdown(cell) for cell in line] for line in [self.header, *self.cells])
        lines = [f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *body]]
        return "\n\n".join(["\n".join(lines), *map(_escape_markdown, self.notes)]) + "\n"

    def format_latex(self) -> str:
        """Return a `tabular` environment, with the title and notes as comments."""
        header, *body = (" & ".join(map(_escape_latex, line)) + r" \\" for line in [self.header, *self.cells])
        columns = "l" + "r" * (len(self.header) - 1)
        lines = [f"% {sanitize_line(comment)}" for comment in [self.title, *self.notes]]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *body, r"\hline"]
        return "\n".join([*lines, r"\end{tabular}", ""])


def sanitize_line(text: str) -> str:
    """Replace line breaks and terminal control characters in `text` with spaces."""
    return "".join(character if character.isprintable() else " " for character in text)


def _escape_markdown(text: str) -> str:
    return MARKDOWN_SPECIAL.sub(r"\\\g<0>", sanitize_line(text))


def _escape_latex(text: str) -> str:
    return sanitize_line(text).translate(LATEX_ESCAPES)
