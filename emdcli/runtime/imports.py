"""Importing what a config names."""

import pkgutil
from typing import Any

from emdcli.runtime.errors import InputError


def import_object(name: str) -> Any:
    """The class or function at a dotted path such as `my_game.Market`."""
    module, _, attribute = name.rpartition(".")
    try:
        return pkgutil.resolve_name(f"{module}:{attribute}")
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"cannot import {name}: {error}") from error
