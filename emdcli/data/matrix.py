"""A square matrix of distances, with or without names for its rows and columns."""

import numpy as np

from emdcli.data.number_parsing import is_number
from emdcli.data.sources import Source
from emdcli.data.table import DataTable
from emdcli.runtime.arrays import Floats
from emdcli.runtime.errors import require_input


def read_matrix(source: Source, size: int) -> Floats:
    """(size, size), with no negative entry."""
    table = DataTable(source)
    columns = list(range(len(table.columns)))
    if len(columns) > size:
        columns = _order_columns_by_rows(table) or [
            n for n in columns if any(map(is_number, table.read_cells(n)))
        ]
    require_input(
        len(table) == len(columns) == size,
        f"{table.path} must hold {size} rows of {size} numbers; it has {len(table)} rows of {len(columns)}",
    )
    return np.stack([table.read_numbers(index, low=0) for index in columns], axis=1)


def _order_columns_by_rows(table: DataTable) -> list[int]:
    """Return the column indices in the order of the rows, if a column repeats the header's names."""
    for index in range(len(table.columns)):
        names = table.read_cells(index)
        is_label_column = names and (index == 0 or not all(map(is_number, names)))
        if is_label_column and all(name in table for name in names):
            return [table.get_column_index(name) for name in names]
    return []
