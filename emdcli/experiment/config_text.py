"""String helpers shared by config composition and component instantiation."""

import difflib
import re
from collections.abc import Iterable


def escape_interpolation(text: str) -> str:
    """Return the OmegaConf string that resolves to `text`."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", text)


def format_suggestion(name: str, known_names: Iterable[str]) -> str:
    """Return an error message's suffix with the closest of `known_names`, or "" if none is close."""
    matches = difflib.get_close_matches(name, list(known_names), n=1, cutoff=0.65)
    return f"; did you mean {matches[0]}?" if matches else ""
