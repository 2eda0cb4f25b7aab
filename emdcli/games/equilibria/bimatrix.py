"""All Nash equilibria of a two-player game, degenerate or not.

The equilibria are a finite union of maximal Nash subsets, each the product of two polytopes (Jansen 1981).
An expected objective is bilinear on such a product, so its minimum is attained at an extreme equilibrium.
"""

from collections.abc import Iterator

import numpy as np

from emdcli.games.equilibria.bimatrix_polytope import MAX_BASES, Vertex, enumerate_vertices
from emdcli.runtime.arrays import Floats


class BimatrixEquilibria:
    """The extreme equilibria of a game whose payoffs are read as exact rationals.

    Args:
        row_payoffs, column_payoffs: Each player's payoffs (row strategies, column strategies).
        max_bases: The limit of `enumerate_vertices`, for each player.
    """

    def __init__(self, row_payoffs: Floats, column_payoffs: Floats, max_bases: int = MAX_BASES) -> None:
        row_count, column_count = row_payoffs.shape
        row_vertices, has_all_rows = enumerate_vertices(column_payoffs, max_bases)
        column_vertices, has_all_columns = enumerate_vertices(row_payoffs.T, max_bases)
        self.is_complete = has_all_rows and has_all_columns
        partners = _match_vertices(row_vertices, column_vertices, row_count, column_count)
        self._partners = {row: columns for row, columns in enumerate(partners) if columns}
        self._pairs = [
            (row, column) for row, columns in self._partners.items() for column in iterate_bits(columns)
        ]
        mixtures = [
            np.append(
                row_vertices[row].to_mixture(row_count), column_vertices[column].to_mixture(column_count)
            )
            for row, column in self._pairs
        ]
        self.mixtures: Floats = np.reshape(mixtures, (-1, row_count + column_count))
        """(extreme equilibria, row strategies + column strategies)"""

    def find_maximal_subsets(self) -> list[list[int]]:
        """Return each maximal Nash subset as the indices into `mixtures` of its vertices."""
        # The column sets of the maximal bicliques are the nonempty intersections of partner sets.
        column_sets: set[int] = set()
        for columns in self._partners.values():
            column_sets |= {columns} | {columns & other for other in column_sets}
        indices = {pair: index for index, pair in enumerate(self._pairs)}
        return sorted(
            [
                indices[row, column]
                for row, partners in self._partners.items()
                if partners & columns == columns
                for column in iterate_bits(columns)
            ]
            for columns in column_sets - {0}
        )


def iterate_bits(bit_set: int) -> Iterator[int]:
    """Yield the indices of the set bits, in ascending order."""
    while bit_set:
        lowest = bit_set & -bit_set
        yield lowest.bit_length() - 1
        bit_set ^= lowest


def _match_vertices(
    row_vertices: list[Vertex], column_vertices: list[Vertex], row_count: int, column_count: int
) -> Iterator[int]:
    """Yield, for each row vertex, the bit set of the column vertices that form an equilibrium with it."""
    # A column vertex has label i if row i is a best response, and row_count + j if it does not play column j.
    all_columns = (1 << column_count) - 1
    labels = [
        vertex.best_responses | (all_columns ^ vertex.support) << row_count for vertex in column_vertices
    ]
    vertices_by_label = [
        int("".join(["01"[bits >> label & 1] for bits in reversed(labels)]) or "0", 2)
        for label in range(row_count + column_count)
    ]
    for vertex in row_vertices:
        partners = -1
        for label in iterate_bits(vertex.support | (all_columns ^ vertex.best_responses) << row_count):
            if not (partners := partners & vertices_by_label[label]):
                break
        yield partners
