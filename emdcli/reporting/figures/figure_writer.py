"""Shared figure style (colour-blind-safe, plain-text labels) and export to PNG and PDF."""

import io
import itertools
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from emdcli.storage.files import open_atomic_file

# Okabe and Ito's palette. Lines also differ by dash, so colour is never the only cue.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, BLACK = COLORS = (
    "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000",
)  # fmt: skip
DASHES = ("-", "--", "-.", ":")
STYLE: Any = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "image.cmap": "viridis",
    "pdf.fonttype": 42,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
}
PNG_DPI = 130


def cycle_line_styles() -> Iterator[dict[str, Any]]:
    """Yield Matplotlib line properties indefinitely."""
    for color, dash in zip(itertools.cycle(COLORS), itertools.cycle(DASHES)):
        yield {"color": color, "linestyle": dash}


def preload_backends() -> None:
    """Render a small figure in memory, which loads the fonts and the PNG and PDF backends."""
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=(1, 1))
        figure.text(0, 0, "0")
        for file_format in ("png", "pdf"):
            figure.savefig(io.BytesIO(), format=file_format)


@dataclass
class FigureWriter:
    """Saves figures into `directory`, and records their captions by name in drawing order."""

    directory: Path
    captions: dict[str, str] = field(default_factory=dict)

    @contextmanager
    def create_figure(
        self,
        name: str,
        caption: str,
        panel_count: int = 1,
        max_columns: int = 3,
        size: tuple[float, float] = (5.2, 3.6),
        **subplot_options: Any,
    ) -> Iterator[list[Axes]]:
        """Yield `panel_count` axes of `size` inches each, and save `name`.png and `name`.pdf on exit."""
        column_count = min(max_columns, panel_count)
        row_count = -(-panel_count // column_count)
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            layout = ConstrainedLayoutEngine()
            figure = Figure((size[0] * column_count, size[1] * row_count), PNG_DPI, layout=layout)
            axes = list(figure.subplots(row_count, column_count, squeeze=False, **subplot_options).flat)
            for unused_axes in axes[panel_count:]:
                unused_axes.remove()
            yield cast(list[Axes], axes[:panel_count])
            layout.execute(figure)
            figure.set_layout_engine(None)  # With any engine, even "none", savefig draws the figure twice.
            with open_atomic_file(self.directory / f"{name}.png") as file:
                figure.savefig(file, format="png", dpi=PNG_DPI)
            with open_atomic_file(self.directory / f"{name}.pdf") as file:
                figure.savefig(file, format="pdf", dpi=200, metadata={"CreationDate": None})
        self.captions[name] = caption
