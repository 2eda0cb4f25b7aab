"""Vertex enumeration of a best-response polytope, in exact integer arithmetic.

Source: Avis, Rosenberg, Savani and von Stengel, "Enumeration of Nash equilibria for two-player games", 2010.
"""

from typing import NamedTuple

import numpy as np

from emdcli.runtime.arrays import Floats

MAX_BASES = 200_000


class Vertex(NamedTuple):
    support: int
    """Bit set of the strategies with positive probability."""
    best_responses: int
    """Bit set of the opponent's best responses."""
    weights: dict[int, int]
    """Unnormalized probability of each strategy of the support."""

    def to_mixture(self, strategy_count: int) -> Floats:
        total = sum(self.weights.values())
        return np.array([self.weights.get(strategy, 0) / total for strategy in range(strategy_count)])


class _Tableau(NamedTuple):
    """Row i states: determinant * x[basic[i]] + sum_j rows[i][j] * x[nonbasic[j]] = rows[i][-1]."""

    rows: list[list[int]]
    basic: list[int]
    nonbasic: list[int]
    determinant: int


def enumerate_vertices(payoffs: Floats, max_bases: int = MAX_BASES) -> tuple[list[Vertex], bool]:
    """Enumerate the mixtures that are vertices of the opponent's best-response regions.

    Args:
        payoffs: The opponent's payoffs (own strategies, opponent's strategies), read as exact rationals.
        max_bases: The number of lexicographically feasible bases after which the enumeration stops.

    Returns:
        The nonzero vertices of {x >= 0 : x @ payoffs <= 1}, with `payoffs` shifted to be positive, and
        whether the enumeration finished.
    """
    strategy_count, response_count = payoffs.shape
    slacks = range(strategy_count, strategy_count + response_count)
    rows = [[*row, 1] for row in _to_positive_integers(payoffs.T)]
    tableau = _Tableau(rows, list(slacks), list(range(strategy_count)), 1)
    basis = sum(1 << slack for slack in slacks)
    visited = {basis}
    stack: list[tuple[_Tableau, int, int, int]] = []
    vertices: dict[int, Vertex] = {}
    while True:
        for column, entering in enumerate(tableau.nonbasic):
            row = _find_leaving_row(tableau, column, slacks)
            neighbor = basis ^ (1 << entering) ^ (1 << tableau.basic[row])
            if neighbor not in visited:
                visited.add(neighbor)
                stack.append((tableau, row, column, neighbor))
        if not stack or len(visited) - len(stack) >= max_bases:
            return list(vertices.values()), not stack
        parent, row, column, basis = stack.pop()
        tableau = _pivot_tableau(parent, row, column)
        positive, weights = 0, {}
        for variable, coefficients in zip(tableau.basic, tableau.rows, strict=True):
            if coefficients[-1]:
                positive |= 1 << variable
                if variable < strategy_count:
                    weights[variable] = coefficients[-1]
        best_responses = ~positive >> strategy_count & ((1 << response_count) - 1)
        vertices[positive] = Vertex(positive & ((1 << strategy_count) - 1), best_responses, weights)


def _to_positive_integers(matrix: Floats) -> list[list[int]]:
    ratios = [[value.as_integer_ratio() for value in row] for row in matrix.tolist()]
    scale = max(denominator for row in ratios for _, denominator in row)
    integers = [[numerator * (scale // denominator) for numerator, denominator in row] for row in ratios]
    shift = 1 - min(map(min, integers))
    return [[value + shift for value in row] for row in integers]


def _find_leaving_row(tableau: _Tableau, column: int, slacks: range) -> int:
    """Apply the lexicographic minimum ratio test. The polytope is bounded, so a row always qualifies."""
    best_index, best_value, best_pivot = -1, 1, 0
    for index, row in enumerate(tableau.rows):
        if (pivot := row[column]) > 0:
            left, right = row[-1] * best_pivot, best_value * pivot
            if left < right or (left == right and _wins_tie(tableau, column, index, best_index, slacks)):
                best_index, best_value, best_pivot = index, row[-1], pivot
    return best_index


def _wins_tie(tableau: _Tableau, column: int, first: int, second: int, slacks: range) -> bool:
    """Return whether row `first` has the smaller ratio once constraint k is relaxed by ε ** k."""
    first_row, second_row = tableau.rows[first], tableau.rows[second]
    for slack in slacks:
        if slack in (tableau.basic[first], tableau.basic[second]):
            return slack == tableau.basic[second]
        if slack in tableau.nonbasic:
            index = tableau.nonbasic.index(slack)
            if difference := first_row[index] * second_row[column] - second_row[index] * first_row[column]:
                return difference < 0
    raise AssertionError("the rows of a basis inverse are linearly independent")


def _pivot_tableau(tableau: _Tableau, row_index: int, column: int) -> _Tableau:
    """Exchange a basic and a nonbasic variable by integer pivoting, in which every division is exact."""
    pivot_row, determinant = tableau.rows[row_index], tableau.determinant
    pivot = pivot_row[column]
    rows = []
    for row in tableau.rows:
        if row is pivot_row:
            updated = row.copy()
            updated[column] = determinant
        else:
            factor = row[column]
            updated = [(a * pivot - factor * b) // determinant for a, b in zip(row, pivot_row, strict=True)]
            updated[column] = -factor
        rows.append(updated)
    basic, nonbasic = tableau.basic.copy(), tableau.nonbasic.copy()
    basic[row_index], nonbasic[column] = nonbasic[column], basic[row_index]
    return _Tableau(rows, basic, nonbasic, pivot)
