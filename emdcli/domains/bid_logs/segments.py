"""The hierarchy of segments, and their relative price levels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
lazy import pandas as pd

from emdcli.data.table import CategoricalColumn
from emdcli.runtime.arrays import Floats, Ints

WILDCARD = "*"
"""Matches every label in a rule. A segment with this label, or with none, has no rule of its own."""

type Segment = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class SegmentTree:
    """Level k groups the auctions by the first k segment columns. Level 0 is the root."""

    columns: tuple[str, ...]
    labels: list[list[Segment]]
    """Per level and node."""
    parents: list[Ints]
    """Per level and node, the index of its parent in the level above."""

    @classmethod
    def from_columns(
        cls, names: Sequence[str], columns: Sequence[CategoricalColumn], auction_count: int
    ) -> tuple[SegmentTree, Ints]:
        """Return the tree of `columns`, which have one code per auction, and each auction's leaf."""
        labels: list[list[Segment]] = [[()]]
        parents, nodes = [np.zeros(1, np.int64)], np.zeros(auction_count, np.int64)
        for column in columns:
            nodes, keys = pd.factorize(nodes * len(column.names) + column.codes)
            parent_indices, codes = np.divmod(keys, len(column.names))
            pairs = zip(parent_indices.tolist(), codes.tolist(), strict=True)
            labels.append([(*labels[-1][parent], column.names[code]) for parent, code in pairs])
            parents.append(parent_indices)
        return cls(tuple(names), labels, parents), nodes

    @property
    def depth(self) -> int:
        return len(self.columns)

    @property
    def leaves(self) -> list[Segment]:
        return self.labels[-1]

    def find_ancestors(self, leaves: Ints, level: int) -> Ints:
        """Return the node at `level` above each of `leaves`."""
        nodes = np.arange(len(self.leaves))
        for parents in self.parents[:level:-1]:
            nodes = parents[nodes]
        return nodes[leaves]

    def estimate_price_levels(self, leaves: Ints, log_prices: Floats) -> list[Floats]:
        """Return each node's price level relative to the root, per level.

        A node's mean of `log_prices` is shrunk towards its parent's by empirical Bayes, with the variance
        between nodes estimated by one-way analysis of variance. A node without auctions equals its parent.
        """
        residuals = log_prices - (log_prices.mean() if len(leaves) else 0.0)
        effects = [np.zeros(1)]
        for level in range(1, self.depth + 1):
            nodes, node_count = self.find_ancestors(leaves, level), len(self.labels[level])
            counts = np.bincount(nodes, minlength=node_count)
            means = np.bincount(nodes, residuals, node_count) / np.maximum(counts, 1)
            observed_count, explained = int(np.count_nonzero(counts)), float(counts @ means**2)
            within = max(
                (float(residuals @ residuals) - explained) / max(len(nodes) - observed_count, 1), 1e-12
            )
            between = max(explained - observed_count * within, 0.0) / max(len(nodes), 1)
            if observed_count == len(nodes):  # With one auction per node, the two variances are confounded.
                between = 0.0
            deviations = means * counts * between / (counts * between + within)
            residuals = residuals - deviations[nodes]
            effects.append(effects[-1][self.parents[level]] + deviations)
        return [np.exp(effect) for effect in effects]
