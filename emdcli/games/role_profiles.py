"""The index of a role-symmetric game's profiles, payoff entries and unilateral deviations."""

import itertools
import math
from collections.abc import Iterable
from functools import cached_property, lru_cache

import numpy as np

from emdcli.games.roles import RoleStructure, count_multisets
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import require_input

MAX_PROFILES = 500_000
MAX_DEVIATION_EDGES = 8_000_000


class RoleProfileIndex:
    """Enumerates a game in time linear in its number of payoff entries. Deviations are indexed on first use.

    A *payoff entry* is a profile and a strategy that is played in it, and has one utility. A *deviation edge*
    joins two entries with the same opponents; its gain is the utility at its head less that at its tail. A
    *deviation* is a directed edge: first all edges from tail to head, then all from head to tail.

    Checkpoints store sums in these orders. Profiles: the last role varies fastest, and a role's counts run
    from all players on its first strategy to all on its last. Entries: by profile, then by strategy index.
    Edges: by role, then by opponent profile, then by pair of strategies.

    Raises:
        InputError: The game exceeds `MAX_PROFILES` or `MAX_DEVIATION_EDGES`.
    """

    def __init__(self, structure: RoleStructure) -> None:
        profile_count, edge_count = structure.profile_count, structure.deviation_edge_count
        require_input(
            profile_count <= MAX_PROFILES and edge_count <= MAX_DEVIATION_EDGES,
            f"the game has {profile_count:,} profiles and {2 * edge_count:,} deviations, past the limits of "
            f"{MAX_PROFILES:,} and {2 * MAX_DEVIATION_EDGES:,}; use fewer players or strategies",
        )
        self.structure = structure
        self.shape = tuple(role.profile_count for role in structure.roles)
        """The number of profiles of each role; profile indices are in row-major order of this shape."""
        tables = [_enumerate_role(role.player_count, role.strategy_count) for role in structure.roles]
        strategies = [
            table[0] + offset for table, offset in zip(tables, structure.strategy_offsets, strict=True)
        ]
        counts = self._combine_roles([table[1] for table in tables])
        positions = np.flatnonzero(counts)
        self.entry_profiles: Ints = positions // counts.shape[1]
        self.entry_strategies: Ints = self._combine_roles(strategies).ravel()[positions]
        self.entry_player_counts: Ints = counts.ravel()[positions]

    def __len__(self) -> int:
        return math.prod(self.shape)

    @property
    def entry_count(self) -> int:
        return len(self.entry_profiles)

    @cached_property
    def edge_count(self) -> int:
        return self.structure.deviation_edge_count

    @cached_property
    def entry_columns(self) -> Ints:
        """The column of each entry: `utilities[entry_profiles, entry_columns]` lists the payoffs."""
        if self.structure.has_player_columns:
            return self.structure.strategy_roles[self.entry_strategies]
        return self.entry_strategies

    @cached_property
    def rows(self) -> Ints:
        """The encoded profiles (profiles, columns)."""
        if self.structure.has_player_columns:
            return self.entry_strategies.reshape(len(self), -1) - self.structure.strategy_offsets
        rows = np.zeros((len(self), self.structure.column_count), np.int64)
        rows[self.entry_profiles, self.entry_strategies] = self.entry_player_counts
        return rows

    @cached_property
    def payoff_indices(self) -> list[Ints]:
        """For each role, the entry indices by (opponent profile, own strategy)."""
        # Adding one player of a strategy preserves the profile order, so that strategy's entries are already
        # sorted by opponent profile. NumPy's stable sort of small integers is a radix sort.
        keys = self.entry_strategies.astype(np.min_scalar_type(self.structure.strategy_count))
        role_sizes = np.add.reduceat(np.bincount(keys), self.structure.strategy_offsets)
        blocks = np.split(np.argsort(keys, kind="stable"), np.cumsum(role_sizes)[:-1])
        return [
            block.reshape(role.strategy_count, -1).T
            for block, role in zip(blocks, self.structure.roles, strict=True)
        ]

    @property
    def edge_tails(self) -> Ints:
        return self.source_entries[: self.edge_count]

    @property
    def edge_heads(self) -> Ints:
        return self.source_entries[self.edge_count :]

    @cached_property
    def source_entries(self) -> Ints:
        """The entry that each deviation leaves."""
        return np.concatenate(
            [
                indices[:, list_strategy_pairs(indices.shape[1])[endpoint]].ravel()
                for endpoint in (0, 1)
                for indices in self.payoff_indices
            ]
        )

    @cached_property
    def target_entries(self) -> Ints:
        return np.concatenate([self.edge_heads, self.edge_tails])

    @cached_property
    def source_profiles(self) -> Ints:
        return self.entry_profiles[self.source_entries]

    @cached_property
    def target_profiles(self) -> Ints:
        return self.entry_profiles[self.target_entries]

    @cached_property
    def target_strategies(self) -> Ints:
        """The strategy index that each deviation switches to: its coarse correlated constraint."""
        return self.entry_strategies[self.target_entries]

    @cached_property
    def swap_indices(self) -> Ints:
        """The rank of each deviation's (source strategy, target strategy): its correlated constraint."""
        roles = self.structure.strategy_roles
        alternative_counts = np.bincount(roles)[roles] - 1
        starts = np.cumsum(alternative_counts) - alternative_counts - self.structure.strategy_offsets[roles]
        sources, targets = self.entry_strategies[self.source_entries], self.target_strategies
        return starts[sources] + targets - (targets > sources)

    @cached_property
    def deviator_fractions(self) -> Floats:
        """The fraction of its role's players who can make each deviation."""
        role_sizes = np.array([role.player_count for role in self.structure.roles])
        fractions = (
            self.entry_player_counts / role_sizes[self.structure.strategy_roles][self.entry_strategies]
        )
        return fractions[self.source_entries]

    def get_profile_name(self, profile: int) -> str:
        return " ".join(self.structure.get_strategy_names(self.rows[profile]))

    def compute_profile_probabilities(self, mixture: Floats) -> Floats:
        """Return the distribution over profiles when every player draws from `mixture` (strategies)."""
        probabilities = np.ones(1)
        for role, strategies in zip(self.structure.roles, self.structure.strategy_slices, strict=True):
            factor = compute_multinomial_probabilities(role.player_count, mixture[strategies])
            probabilities = np.outer(probabilities, factor).ravel()
        return probabilities

    def get_payoff_tensors(self, payoffs: Floats) -> list[Floats]:
        """Arrange `payoffs` (entries) as one tensor per role.

        A tensor has one axis per role, over the opponents' profiles of that role, and a last axis over the
        role's own strategies.
        """
        tensors = []
        for index, (role, indices) in enumerate(zip(self.structure.roles, self.payoff_indices, strict=True)):
            shape = [*self.shape, role.strategy_count]
            shape[index] = count_multisets(role.player_count - 1, role.strategy_count)
            tensors.append(payoffs[indices].reshape(shape))
        return tensors

    def _combine_roles(self, tables: list[Ints]) -> Ints:
        """Return the Cartesian product of the rows of one table per role."""
        combined = np.empty((len(self), sum(table.shape[1] for table in tables)), np.int64)
        outer_size, start = 1, 0
        for table in tables:
            row_count, width = table.shape
            view = combined.reshape(outer_size, row_count, -1, combined.shape[1])
            view[..., start : start + width] = table[:, None]
            outer_size, start = outer_size * row_count, start + width
        return combined


@lru_cache(maxsize=64)
def list_strategy_pairs(strategy_count: int) -> tuple[Ints, ...]:
    """Return the tail and the head strategy of each edge against one opponent profile."""
    return np.triu_indices(strategy_count, 1)


@lru_cache(maxsize=64)
def enumerate_counts(player_count: int, strategy_count: int) -> Ints:
    """Return one role's profiles as read-only player counts (profiles, strategies), in profile order."""
    strategies, counts = _enumerate_role(player_count, strategy_count)
    dense = np.zeros((len(counts), strategy_count), np.int64)
    np.add.at(dense, (np.arange(len(counts))[:, None], strategies), counts)
    dense.flags.writeable = False
    return dense


def compute_multinomial_probabilities(player_count: int, mixtures: Floats) -> Floats:
    """Return the distribution (..., profiles) of one role's profiles under `mixtures` (..., strategies)."""
    if player_count == 1:
        return mixtures
    counts = enumerate_counts(player_count, mixtures.shape[-1])
    log_factorials = np.array([math.lgamma(count + 1) for count in range(player_count + 1)])
    # The finite substitute for log(0) gives 0 * log(0) = 0, and underflows to probability 0 otherwise.
    logarithms = np.log(mixtures, out=np.full(mixtures.shape, -1e100), where=mixtures > 0)
    return np.exp(log_factorials[-1] - log_factorials[counts].sum(axis=1) + logarithms @ counts.T)


def _enumerate_role(player_count: int, strategy_count: int) -> tuple[Ints, Ints]:
    """Return one role's profiles as strategies and their player counts, which may be 0.

    Both have shape (profiles, min(player_count, strategy_count)), so at least half the counts are nonzero.
    """
    profile_count = count_multisets(player_count, strategy_count)

    def to_array(rows: Iterable[tuple[int, ...]]) -> Ints:
        return np.fromiter(itertools.chain.from_iterable(rows), np.int64).reshape(profile_count, -1)

    if player_count >= strategy_count:
        length = player_count + strategy_count - 1
        separators = to_array(itertools.combinations(range(length), strategy_count - 1))
        counts = np.diff(separators[::-1], axis=1, prepend=-1, append=length) - 1
        return np.broadcast_to(np.arange(strategy_count), counts.shape), counts
    strategies = to_array(itertools.combinations_with_replacement(range(strategy_count), player_count))
    counts = np.ones(strategies.shape, np.int64)
    for player in range(1, player_count):
        carry = counts[:, player - 1] * (strategies[:, player] == strategies[:, player - 1])
        counts[:, player] += carry
        counts[:, player - 1] -= carry
    return strategies, counts
