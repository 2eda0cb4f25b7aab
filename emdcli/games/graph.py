"""The better-response graph: one edge per unilateral deviation whose loss is at most a tolerance."""

from typing import NamedTuple

import numpy as np
lazy from scipy.sparse import csgraph, csr_matrix

from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.runtime.arrays import Bools, Floats, Ints


class BetterResponseGraph(NamedTuple):
    """A directed graph over profiles, as an edge list."""

    node_count: int
    sources: Ints
    targets: Ints

    def select_edges(self, edges: Bools | slice) -> BetterResponseGraph:
        """Return the subgraph with all nodes and the selected `edges`."""
        return BetterResponseGraph(self.node_count, self.sources[edges], self.targets[edges])

    def find_ancestors(self, is_target: Bools) -> Bools:
        """Return the mask of nodes with a path to a node in the mask `is_target`, including those nodes."""
        if is_target.all() or not is_target.any():
            return is_target.copy()
        reverse = self._build_reverse_matrix()
        return np.isfinite(csgraph.dijkstra(reverse, indices=np.flatnonzero(is_target), min_only=True))

    def label_sinks(self) -> Ints:
        """Return each node's label: the minimum node of its component if no edge leaves that, else -1."""
        if len(self.sources) == 0:
            return np.arange(self.node_count)
        _, components = csgraph.connected_components(self._build_reverse_matrix(), connection="strong")
        _, labels = np.unique(components, return_index=True)
        source_components = components[self.sources]
        labels[source_components[source_components != components[self.targets]]] = -1
        return labels[components]

    def _build_reverse_matrix(self) -> csr_matrix:
        """Return the adjacency matrix of the reversed graph, which has the same components."""
        return csr_matrix((np.ones(len(self.sources)), (self.targets, self.sources)), (self.node_count,) * 2)


def build_better_response_graph(
    profiles: RoleProfileIndex, gains: Floats, tolerance: float
) -> BetterResponseGraph:
    """Return the graph of the directed deviations whose `gains` are at least -`tolerance`."""
    return BetterResponseGraph(
        len(profiles), profiles.source_profiles, profiles.target_profiles
    ).select_edges(gains >= -tolerance)
