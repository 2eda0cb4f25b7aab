"""Profiles of values, one per row, in columns `v_BIDDER_ITEM`."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from emdcli.data.sources import Source
from emdcli.data.table import DataTable
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import require_input

VALUE_COLUMN = r"v_\d+_\d+"


class ValueProfiles(NamedTuple):
    values: Floats
    """(rows, bidders, goods)"""
    bidder: Ints | None
    """The bidder that each row is about, from 0, if the file says."""


def read_profiles(source: Source, low: Floats, high: Floats) -> ValueProfiles:
    """Profiles whose values all lie from `low` to `high`, which are (bidders, goods)."""
    table = DataTable(source, known=f"{VALUE_COLUMN}|bidder")
    bidder_count, good_count = low.shape
    values = parse_profile_values(table, bidder_count, good_count, low, high)
    if "bidder" not in table:
        return ValueProfiles(values, None)
    first = _detect_first_index(table)
    bidder = table.read_numbers("bidder", first, first + bidder_count - 1)
    table.raise_for_rows(bidder % 1 != 0, "bidder", "is not a whole number")
    return ValueProfiles(values, bidder.astype(np.int64) - first)


def parse_profile_values(
    table: DataTable, bidder_count: int, good_count: int, low: ArrayLike = 0.0, high: ArrayLike = np.inf
) -> Floats:
    """(rows, bidders, goods). The columns count both bidders and items from 0, or both from 1."""
    first = _detect_first_index(table)
    names = [f"v_{bidder + first}_{good + first}" for bidder, good in np.ndindex(bidder_count, good_count)]
    surplus = [name for name in table.find_columns(VALUE_COLUMN) if name not in names]
    require_input(
        not surplus,
        f"{table.path} has columns {', '.join(surplus[:5])}, but {bidder_count} bidders and "
        f"{good_count} items take only {names[0]} to {names[-1]}",
    )
    lows, highs = (np.broadcast_to(end, (bidder_count, good_count)).ravel().tolist() for end in (low, high))
    columns = [table.read_numbers(*column) for column in zip(names, lows, highs, strict=True)]
    return np.stack(columns, axis=1).reshape(-1, bidder_count, good_count)


def _detect_first_index(table: DataTable) -> int:
    names = table.find_columns(VALUE_COLUMN)
    return int(bool(names) and not any(re.search(r"_0(_|$)", name) for name in names))
