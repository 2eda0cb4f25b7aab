"""Empirical value distributions, which have finitely many samples."""

import copy
from typing import Self

import numpy as np

from emdcli.runtime.arrays import Floats
from emdcli.runtime.errors import require_input
from emdcli.runtime.random_streams import StreamSlice
from emdcli.values.base import ValueDistribution, apply_cap

CAP_LEVEL = 0.99


class EmpiricalProfiles(ValueDistribution):
    """Profiles (rows, bidders, items), split into disjoint training and held-out sets."""

    independent = False

    def __init__(self, training: Floats, held_out: Floats, cap: float | None) -> None:
        self.low = np.zeros(training.shape[1:])
        self.symmetric_bidders, self.symmetric_items = training.shape[1] == 1, training.shape[2] == 1
        self.high = apply_cap(
            self.low + (self._compute_default_cap(training) if cap is None else np.inf), self.low, cap
        )
        require_input(self.high.all(), "all the training values of an item are 0; set values.cap")
        self.share_above_cap = float(np.mean(training > self.high))
        self._uncapped_rows = {False: training, True: held_out}
        self._rows = {False: np.minimum(training, self.high), True: np.minimum(held_out, self.high)}
        self._sorted = self._sort_marginals(self._rows[False])

    def compute_quantiles(self, levels: Floats) -> Floats:
        ranks = np.minimum((levels * len(self._sorted)).astype(np.int64), len(self._sorted) - 1)
        return self._sorted[ranks, *np.indices(self.low.shape)]

    def sample_training_values(self, rng: np.random.Generator, count: int) -> Floats:
        return rng.choice(self._rows[False], count)

    def draw_values(self, draws: StreamSlice) -> Floats:
        rows = self._rows[draws.stream.held_out]
        require_input(
            draws.rows.stop <= len(rows),
            f"this part of values.path has {len(rows):,} profiles, and {draws.rows.stop:,} were asked for",
        )
        return rows[draws.rows].copy()

    def remove_cap(self) -> Self:
        uncapped = copy.copy(self)
        uncapped._rows = self._uncapped_rows
        return uncapped

    def count_available_samples(self, held_out: bool) -> int:
        return len(self._rows[held_out])

    def _compute_default_cap(self, training: Floats) -> Floats:
        """Per item. Intervals widen with the range, so one outlier must not set it."""
        highest = training.max(axis=1)
        quantile = np.quantile(highest, CAP_LEVEL, axis=0, method="higher")
        return np.where(quantile > 0, quantile, highest.max(axis=0))

    def _sort_marginals(self, training: Floats) -> Floats:
        return np.sort(training, axis=0)


class EmpiricalIidValues(EmpiricalProfiles):
    """Single values, assigned to bidders and items so that no two profiles share a row."""

    independent = True

    def __init__(self, training: Floats, held_out: Floats, cap: float | None) -> None:
        super().__init__(training, held_out, cap)
        self.symmetric_bidders = self.symmetric_items = True

    def sample_training_values(self, rng: np.random.Generator, count: int) -> Floats:
        return rng.choice(self._rows[False].ravel(), (count, *self.low.shape))

    def _compute_default_cap(self, training: Floats) -> Floats:
        return super()._compute_default_cap(training.transpose(0, 2, 1).reshape(-1, len(self.low), 1))

    def _sort_marginals(self, training: Floats) -> Floats:
        return np.broadcast_to(np.sort(training, axis=None)[:, None, None], (training.size, *self.low.shape))
