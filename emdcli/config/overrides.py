"""Command-line overrides: quoting of values outside Hydra's grammar, and sweep expansion."""

import itertools
import math
import re
from collections.abc import Sequence

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from emdcli.experiment.config_text import escape_interpolation
from emdcli.runtime.errors import InputError, require_input
from emdcli.storage.run_config import PATH_KEY

MAX_JOBS = 10_000
TEXT_KEY = re.compile(rf"{PATH_KEY.pattern}|^(out|label)$")
NAME_KEY = re.compile(r"^(values\.\w+_columns?|domain\.(command|strategies|objective)|search\.features)$")
"""Keys that hold a name or a list of names, in which `007` and `1.10` are not numbers."""
NUMERIC_ELEMENT = re.compile(
    r"""'(?:\\.|[^'])*'|"(?:\\.|[^"])*"|(?<![^\[,])\s*([-+.\d][-+.\d_eE]*)\s*(?![^\],])"""
)


def quote_text(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def parse_override(argument: str, parser: OverridesParser, is_sweep: bool) -> Override:
    """Parse `KEY=VALUE`, or raise InputError. Paths, labels and unparsable values are literal."""
    key, equals, value = argument.partition("=")
    is_assignment = key.lstrip("+~") and (equals or key.startswith("~"))
    require_input(is_assignment, f"expected KEY=VALUE, such as domain=adx; got {argument!r}")
    name, elements = key.lstrip("+"), value.split(",") if is_sweep and key != "out" else [value]
    literal_override = f"{key}={','.join(quote_text(escape_interpolation(element)) for element in elements)}"
    is_text = TEXT_KEY.search(name) and value != "null" and not value.startswith(("'", '"'))
    candidates = [literal_override] if is_text and equals else [argument, literal_override]
    if NAME_KEY.search(name):
        names = NUMERIC_ELEMENT.sub(lambda match: quote_text(match[1]) if match[1] else match[0], value)
        candidates.insert(0, f"{key}={names}")
    for candidate in candidates:
        try:
            return parser.parse_overrides([candidate])[0]
        except HydraException:
            continue
    raise InputError(f"cannot parse the override {argument!r}")


def expand_sweep(
    overrides: Sequence[Override], parser: OverridesParser, is_sweep: bool
) -> list[list[Override]]:
    """Return one list of single-valued overrides per job, to be applied in order."""
    axes = []
    for override in _drop_superseded_overrides(overrides):
        if not override.is_sweep_override():
            axes.append([override])
            continue
        line = override.input_line
        require_input(
            is_sweep,
            f"{line} lists several values; add -m or call run_sweep to sweep them, or write [a,b] for a list",
        )
        require_input(override.is_discrete_sweep(), f"{line} is not a list or a range of values")
        values = list(itertools.islice(override.sweep_string_iterator(), MAX_JOBS + 1))
        require_input(0 < len(values) <= MAX_JOBS, f"{line} must give from 1 to {MAX_JOBS:,} values")
        axes.append(parser.parse_overrides([f"{override.get_key_element()}={value}" for value in values]))
    job_count = math.prod(map(len, axes))
    require_input(job_count <= MAX_JOBS, f"a sweep may have {MAX_JOBS:,} jobs; this one has {job_count:,}")
    return [list(job) for job in itertools.product(*axes)]


def _drop_superseded_overrides(overrides: Sequence[Override]) -> list[Override]:
    """Drop each override that a later one of its key replaces. A dictionary merges, and so replaces none."""
    return [
        override
        for index, override in enumerate(overrides)
        if not any(_supersedes_override(later, override) for later in overrides[index + 1 :])
    ]


def _supersedes_override(later: Override, earlier: Override) -> bool:
    if later.key_or_group != earlier.key_or_group:
        return False
    if later.is_sweep_override():
        return later.type == earlier.type and "{" not in str(later.input_line)
    return not isinstance(later.value(), dict) and (later.type == earlier.type or earlier.is_sweep_override())
