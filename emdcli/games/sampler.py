"""Chunked simulation with range checks, threads and checkpoints."""

from collections.abc import Callable

import numpy as np

from emdcli.games.design_space import Theta
from emdcli.games.gain_moments import compute_gain_moments
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.games.simulated_game import SimulatedGame
from emdcli.runtime.arrays import Bools, Floats, Ints
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError
from emdcli.runtime.parallel import map_ordered
from emdcli.runtime.random_streams import RandomStream, StreamSlice
from emdcli.statistics.intervals import Range
from emdcli.statistics.moments import Moments
from emdcli.storage.checkpoints import hash_content
from emdcli.storage.migrations import get_format_1_sampling_name

MAX_CHUNK_ELEMENTS = 1_000_000
"""The samples that fit a processor cache."""
MIN_CHUNK_SIZE = 512
"""A large game exceeds the cache instead of taking fewer draws per call, whose overhead would dominate."""
MAX_SAMPLE_ELEMENTS = 2**25
"""The memory limit of one chunk; at most `MAX_LARGE_CHUNKS` of this size are in progress."""
MAX_LARGE_CHUNKS = 4
RANGE_TOLERANCE = 1e-9
"""The fraction of a range by which rounding error may exceed it."""


class GameSampler:
    """Samples a design's *quantities*: objectives by profile, utilities, metrics by profile, and gains.

    The slices `objectives`, `utilities`, `metrics` (one per metric) and `gains` index their moments. Gains
    have no samples of their own.
    """

    def __init__(self, game: SimulatedGame) -> None:
        self.game, self.spec = game, game.spec
        self.profiles = profiles = RoleProfileIndex(self.spec.players)
        self.objectives = slice(0, len(profiles))
        self.utilities = slice(len(profiles), len(profiles) + profiles.entry_count)
        sampled_count = self.utilities.stop + len(self.spec.metrics) * len(profiles)
        starts = range(self.utilities.stop, sampled_count, len(profiles))
        self.metrics = [slice(start, start + len(profiles)) for start in starts]
        self.gains = slice(sampled_count, sampled_count + profiles.edge_count)
        self.quantity_count = self.gains.stop
        cached_size = MAX_CHUNK_ELEMENTS // max(self.quantity_count, profiles.rows.size)
        min_size = min(MIN_CHUNK_SIZE, MAX_SAMPLE_ELEMENTS // self.gains.start)
        self.chunk_size = min(self.spec.chunk_size, max(1, cached_size, min_size))
        self.max_worker_count = max(
            1, MAX_LARGE_CHUNKS * MAX_SAMPLE_ELEMENTS // (self.gains.start * self.chunk_size)
        )
        # Freeing one large block raises glibc's mmap threshold. Otherwise each chunk's memory returns to the
        # system and is faulted in again, which stalls every thread.
        np.empty(2 * MAX_CHUNK_ELEMENTS)

    def sample_quantities(self, theta: Theta, draws: StreamSlice, active: Bools | None = None) -> Floats:
        """Return the samples of the objectives, utilities and metrics, (`gains.start`, draws).

        Given a profile mask `active`, the other profiles are not simulated, and their samples are 0.

        Raises:
            EmdError: a sample is not finite, or is outside its declared range.
        """
        profiles, spec = self.profiles, self.spec
        values = (np.empty if active is None else np.zeros)((self.gains.start, draws.count))
        active = np.ones(len(profiles), bool) if active is None else active
        selected, entries = np.flatnonzero(active), np.flatnonzero(active[profiles.entry_profiles])
        entry_rows = np.searchsorted(selected, profiles.entry_profiles[entries])
        # The domain returns every column of a profile, so memory is bounded by simulating blocks of profiles.
        block_size = max(1, 4 * MAX_CHUNK_ELEMENTS // (spec.players.column_count * draws.count))
        for start in range(0, len(selected), block_size):
            block = selected[start : start + block_size]
            entry_range = slice(*np.searchsorted(entry_rows, [start, start + block_size]))
            block_entries = entries[entry_range]
            samples = self.game.simulate(theta, profiles.rows[block], draws)
            utilities = samples.utilities[
                entry_rows[entry_range] - start, profiles.entry_columns[block_entries]
            ]
            self._check_range(spec.objective, samples.objective, spec.objective_range, theta, block)
            self._check_range(
                "utility", utilities, spec.utility_range, theta, profiles.entry_profiles[block_entries]
            )
            values[block], values[self.utilities.start + block_entries] = samples.objective, utilities
            for metric, rows in zip(spec.metrics, self.metrics, strict=True):
                metric_values = (samples.metrics or {})[metric.name]
                self._check_range(metric.name, metric_values, metric.bounds, theta, block)
                values[rows][block] = metric_values
        return values

    def compute_moments(self, values: Floats, active: Bools | None = None) -> Moments:
        """Return the moments of all quantities from the `values` of `sample_quantities` for `active`.

        `values` is overwritten. A quantity that depends on an inactive profile has no samples.
        """
        sampled = Moments.from_samples(values)
        gains = compute_gain_moments(self.profiles, sampled.mean[self.utilities], values[self.utilities])
        moments = Moments.concatenate_moments([sampled, gains])
        return moments if active is None else Moments(*np.where(self._mask_quantities(active), moments, 0.0))

    def _mask_quantities(self, active: Bools) -> Bools:
        """Return the mask of the quantities that depend only on the `active` profiles."""
        payoffs = active[self.profiles.entry_profiles]
        return np.concatenate(
            [
                active,
                payoffs,
                *[active] * len(self.metrics),
                payoffs[self.profiles.edge_tails] & payoffs[self.profiles.edge_heads],
            ]
        )

    def accumulate_moments(
        self,
        label: object,
        sample_chunk: Callable[[StreamSlice], Moments],
        stream: RandomStream,
        sample_count: int,
        context: ExecutionContext,
        keep_checkpoint: bool = False,
    ) -> Moments:
        """Merge the moments of `sample_chunk` over the first `sample_count` draws of `stream`.

        Args:
            label: the design or pair of designs; it is part of the checkpoint name.
            sample_chunk: maps draws to their moments. It is called from several threads.
            keep_checkpoint: keep the final checkpoint, which is otherwise deleted.
        """
        store = context.store.create_substore("sampling")
        name = store.resolve_name(
            hash_content([label, stream.seed, stream.path, stream.held_out, sample_count]),
            get_format_1_sampling_name(label, stream, sample_count),
        )
        saved = store.load_snapshot(name)
        total = Moments.from_arrays(saved) if saved else None
        completed_count = int(total.sample_counts[0]) if total else 0

        def compute_chunk_moments(start: int) -> Moments:
            return sample_chunk(stream.take_slice(min(self.chunk_size, sample_count - start), start))

        with context.create_progress_bar("simulating", sample_count, "draw", completed_count) as bar:
            starts = range(completed_count, sample_count, self.chunk_size)
            worker_count = min(context.worker_count, self.max_worker_count, len(starts))
            for moments in map_ordered(compute_chunk_moments, starts, worker_count):
                total = total.merge_moments(moments) if total else moments
                bar.update(int(moments.sample_counts[0]))
                if store.is_snapshot_due():
                    store.save_snapshot(name, total.to_arrays())
        assert total is not None
        if keep_checkpoint:
            store.save_snapshot(name, total.to_arrays())
        else:
            store.delete_snapshot(name)
        return total

    def _check_range(
        self,
        quantity_name: str,
        values: Floats,
        bounds: Range | None,
        theta: Theta,
        profile_indices: Ints,
    ) -> None:
        max_float = float(np.finfo(np.float64).max)
        low, high = bounds or (-max_float, max_float)
        tolerance = RANGE_TOLERANCE * bounds.width if bounds else 0.0
        if low - tolerance <= float(values.min()) and float(values.max()) <= high + tolerance:
            return
        is_valid = np.isfinite(values) & (values >= low - tolerance) & (values <= high + tolerance)
        row, draw = np.argwhere(~is_valid)[0]
        value = values[row, draw]
        profile = self.profiles.get_profile_name(profile_indices[row])
        problem = f"outside the declared range [{low:g}, {high:g}]" if np.isfinite(value) else "not a number"
        raise EmdError(
            f"at θ = {list(theta)}, profile '{profile}' gave {quantity_name} {value:.10g}, which is {problem}"
        )
