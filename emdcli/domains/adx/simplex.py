"""The simplex method for small dense programs: maximise c·x subject to Ax ≤ b and x ≥ 0, where b ≥ 0."""

from typing import NamedTuple

import numpy as np

from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.jit import jit_inline

PIVOT_TOLERANCE = 1e-9


class Tableau(NamedTuple):
    """Row 0 of `cells` holds −c and column 0 holds b, so constraints and variables count from 1."""

    cells: Floats
    row_variables: Ints
    column_variables: Ints
    """Which variable each row and column stands for; the slack of constraint k is −k."""

    @classmethod
    def create_empty(cls, row_count: int, column_count: int) -> Tableau:
        return cls(
            np.empty((row_count, column_count)),
            np.empty(row_count, np.int64),
            np.empty(column_count, np.int64),
        )


@jit_inline
def clear_tableau(tableau: Tableau, row_count: int, column_count: int) -> None:
    for row in range(row_count):
        tableau.row_variables[row] = -row
        for column in range(column_count):
            tableau.cells[row, column] = 0.0
    for column in range(column_count):
        tableau.column_variables[column] = column


@jit_inline
def maximise_tableau(tableau: Tableau, row_count: int, column_count: int) -> None:
    """Solve a bounded program. Each row's variable then equals that row's first cell, and the rest are 0."""
    pivot_count = 0
    while True:
        # Dantzig's rule is fast but can cycle; Bland's rule then guarantees termination.
        column = _select_entering_column(tableau, column_count, pivot_count > row_count + column_count)
        if column == 0:
            return
        _pivot_tableau(
            tableau, row_count, column_count, _select_leaving_row(tableau, row_count, column), column
        )
        pivot_count += 1


@jit_inline
def _select_entering_column(tableau: Tableau, column_count: int, use_blands_rule: bool) -> int:
    best, minimum = 0, np.inf
    for column in range(1, column_count):
        cost = tableau.cells[0, column]
        key = tableau.column_variables[column] if use_blands_rule else cost
        if (cost < -PIVOT_TOLERANCE) & (key < minimum):
            best, minimum = column, key
    return best


@jit_inline
def _select_leaving_row(tableau: Tableau, row_count: int, column: int) -> int:
    cells, variables = tableau.cells, tableau.row_variables
    best, minimum = 0, np.inf
    for row in range(1, row_count):
        ratio = (
            max(cells[row, 0], 0.0) / cells[row, column] if cells[row, column] > PIVOT_TOLERANCE else np.inf
        )
        if (ratio < minimum) | ((ratio == minimum) & (variables[row] < variables[best])):
            best, minimum = row, ratio
    return best


@jit_inline
def _pivot_tableau(tableau: Tableau, row_count: int, column_count: int, row: int, column: int) -> None:
    cells = tableau.cells
    scale = 1 / cells[row, column]
    cells[row, column] = 1.0
    for k in range(column_count):
        cells[row, k] *= scale
    for other in range(row_count):
        factor = cells[other, column]
        if other != row and factor != 0:
            cells[other, column] = 0.0
            for k in range(column_count):
                cells[other, k] -= factor * cells[row, k]
    leaving = tableau.row_variables[row]
    tableau.row_variables[row] = tableau.column_variables[column]
    tableau.column_variables[column] = leaving
