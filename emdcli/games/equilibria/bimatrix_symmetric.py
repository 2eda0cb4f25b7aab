"""All symmetric Nash equilibria of a symmetric two-player game, degenerate or not.

They are a union of faces of the best-response polytope. An expected objective is quadratic on a face, so its
minimum can lie in the face's relative interior.
"""

import itertools

import numpy as np
lazy import networkx as nx
lazy from scipy.optimize import nnls

from emdcli.games.equilibria.bimatrix import iterate_bits
from emdcli.games.equilibria.bimatrix_polytope import MAX_BASES, enumerate_vertices
from emdcli.runtime.arrays import Floats

MAX_FACES = 20_000


class SymmetricBimatrixEquilibria:
    """The extreme symmetric equilibria of a game whose payoffs are read as exact rationals.

    Args:
        payoffs: A player's payoffs (own strategies, opponent's strategies).
        max_bases: The limit of `enumerate_vertices`.
    """

    def __init__(self, payoffs: Floats, max_bases: int = MAX_BASES) -> None:
        vertices, self.is_complete = enumerate_vertices(payoffs.T, max_bases)
        self._vertices = [vertex for vertex in vertices if not vertex.support & ~vertex.best_responses]
        mixtures = [vertex.to_mixture(len(payoffs)) for vertex in self._vertices]
        self.mixtures: Floats = np.reshape(mixtures, (-1, len(payoffs)))
        """(extreme equilibria, strategies)"""

    def find_maximal_subsets(self) -> list[list[int]]:
        """Return each maximal face of equilibria as the indices into `mixtures` of its vertices."""
        edges = [
            (first_index, second_index)
            for (first_index, first), (second_index, second) in itertools.combinations(
                enumerate(self._vertices), 2
            )
            if not (first.support | second.support) & ~(first.best_responses & second.best_responses)
        ]
        isolated = set(range(len(self._vertices))).difference(*edges)
        cliques = nx.find_cliques(nx.Graph(edges)) if edges else []
        return sorted([*map(sorted, cliques), *([index] for index in isolated)])

    def minimize_objective(self, objective: Floats, max_faces: int = MAX_FACES) -> tuple[Floats, bool]:
        """Minimize x @ objective @ x over the equilibria x, for a symmetric matrix `objective`.

        Returns:
            The minimizer, and whether all relevant faces were examined within `max_faces`.
        """
        # A facet of a face is its intersection with a constraint: a probability of 0, or a best response.
        constraints = {
            sum((bits >> strategy & 1) << index for index, bits in enumerate(bit_sets))
            for bit_sets in (
                [~vertex.support for vertex in self._vertices],
                [vertex.best_responses for vertex in self._vertices],
            )
            for strategy in range(len(objective))
        }
        stack = [sum(1 << index for index in face) for face in self.find_maximal_subsets() if len(face) > 1]
        visited, candidates = set(stack), list(self.mixtures)
        while stack and len(visited) <= max_faces:
            face = stack.pop()
            minimizer = _find_interior_minimizer(self.mixtures[list(iterate_bits(face))], objective)
            if minimizer is not None:
                candidates.append(minimizer)
                continue
            subfaces = {face & constraint for constraint in constraints} - visited
            new_faces = sorted(subface for subface in subfaces if subface.bit_count() > 1)
            visited.update(new_faces)
            stack += new_faces
        return min(candidates, key=lambda mixture: mixture @ objective @ mixture), not stack


def _find_interior_minimizer(vertices: Floats, objective: Floats) -> Floats | None:
    """Return the unique minimizer on the affine hull of `vertices`, if it lies in their convex hull.

    If the result is None, the minimum over the convex hull is attained on its relative boundary.
    """
    support = vertices.any(axis=0)
    points, objective = vertices[:, support], objective[np.ix_(support, support)]
    _, singular_values, directions = np.linalg.svd(points[1:] - points[0], full_matrices=False)
    basis = directions[singular_values > 1e-13]
    curvatures, axes = np.linalg.eigh(basis @ objective @ basis.T)
    if not len(basis) or curvatures[0] <= 1e-14 * np.abs(objective).max():
        return None
    basis = axes.T @ basis
    stationary_point = points[0] - (basis @ objective @ points[0] / curvatures) @ basis
    weights, distance = nnls(points.T, stationary_point)
    return weights @ vertices / weights.sum() if distance <= 1e-10 else None
