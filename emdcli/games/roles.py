"""The players of a role-symmetric game, and the encoding of its strategy profiles."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, compress, pairwise
from typing import Self

import numpy as np

from emdcli.runtime.arrays import Bools, Floats, Ints
from emdcli.runtime.errors import require_input


@dataclass(frozen=True)
class Role:
    """A group of interchangeable players with a common strategy set."""

    name: str
    player_count: int
    strategies: tuple[str, ...]

    def __post_init__(self) -> None:
        require_input(
            self.player_count >= 1, f"role {self.name!r} must have at least 1 player; got {self.player_count}"
        )
        require_input(self.strategies, f"role {self.name!r} must have at least 1 strategy")
        duplicates = [name for name, count in Counter(self.strategies).items() if count > 1]
        require_input(not duplicates, f"role {self.name!r} has duplicate strategy names: {duplicates}")

    @property
    def strategy_count(self) -> int:
        return len(self.strategies)

    @property
    def profile_count(self) -> int:
        return count_multisets(self.player_count, self.strategy_count)


@dataclass(frozen=True)
class RoleStructure:
    """The roles of a game. A symmetric game has one role; an asymmetric game has one role per player.

    A *strategy index* numbers the strategies of all roles in one sequence. A profile is encoded as a row of
    integers, with one utility per column.
    """

    roles: tuple[Role, ...]
    has_player_columns: bool = False
    """If true, each role has one player and one column, which holds the player's strategy within the role.
    Otherwise there is one column per strategy index, which holds the number of players who use it."""

    def __post_init__(self) -> None:
        names = [role.name for role in self.roles]
        require_input(names, "a game must have at least 1 role")
        require_input(len(set(names)) == len(names), f"role names must be distinct; got {names}")
        if self.has_player_columns and self.player_count != len(self.roles):
            raise ValueError("has_player_columns requires one player per role")
        if not self.has_player_columns:
            duplicates = [label for label, count in Counter(self.strategy_labels).items() if count > 1]
            require_input(not duplicates, f"two roles give the label {duplicates}; rename one role")

    @classmethod
    def create_symmetric(cls, player_count: int, strategies: Iterable[str]) -> Self:
        return cls((Role("all", player_count, tuple(strategies)),))

    @classmethod
    def create_asymmetric(cls, strategies: Iterable[Iterable[str]]) -> Self:
        """Create one role per player from each player's strategy names."""
        roles = (Role(f"Player {index}", 1, tuple(names)) for index, names in enumerate(strategies, 1))
        return cls(tuple(roles), has_player_columns=True)

    @property
    def player_count(self) -> int:
        return sum(role.player_count for role in self.roles)

    @property
    def has_interchangeable_players(self) -> bool:
        return self.player_count > len(self.roles)

    @property
    def strategy_count(self) -> int:
        return self.strategy_slices[-1].stop

    @property
    def column_count(self) -> int:
        return len(self.roles) if self.has_player_columns else self.strategy_count

    @property
    def profile_count(self) -> int:
        return math.prod(role.profile_count for role in self.roles)

    @property
    def deviation_edge_count(self) -> int:
        """The number of unordered pairs of profiles that differ in one player's strategy."""
        return sum(
            self.profile_count
            // role.profile_count
            * count_multisets(role.player_count - 1, role.strategy_count)
            * math.comb(role.strategy_count, 2)
            for role in self.roles
        )

    @cached_property
    def strategy_slices(self) -> tuple[slice, ...]:
        """The strategy indices of each role."""
        offsets = accumulate((role.strategy_count for role in self.roles), initial=0)
        return tuple(slice(start, stop) for start, stop in pairwise(offsets))

    @cached_property
    def strategy_offsets(self) -> Ints:
        """The first strategy index of each role."""
        return np.array([strategies.start for strategies in self.strategy_slices])

    @cached_property
    def strategy_roles(self) -> Ints:
        """The role index of each strategy index."""
        return np.repeat(np.arange(len(self.roles)), [role.strategy_count for role in self.roles])

    @cached_property
    def player_roles(self) -> Ints:
        """The role index of each player. Players are listed role by role."""
        return np.repeat(np.arange(len(self.roles)), [role.player_count for role in self.roles])

    @property
    def player_strategies(self) -> list[tuple[str, ...]]:
        return [role.strategies for role in self.roles for _ in range(role.player_count)]

    @cached_property
    def strategy_names(self) -> list[str]:
        """The name of each strategy index, which several roles may share."""
        return [name for role in self.roles for name in role.strategies]

    @property
    def strategy_labels(self) -> list[str]:
        """A distinct label per strategy index: its name, after the player's number or the role's name."""
        if len(self.roles) == 1 and not self.has_player_columns:
            return self.strategy_names
        return [
            f"{number if self.has_player_columns else role.name}_{name}"
            for number, role in enumerate(self.roles, 1)
            for name in role.strategies
        ]

    def encode_choices(self, choices: Sequence[int]) -> tuple[int, ...]:
        """Return the profile in which each player uses the strategy `choices[player]` of its role."""
        if self.has_player_columns:
            return tuple(choices)
        strategies = self.strategy_offsets[self.player_roles] + choices
        return tuple(np.bincount(strategies, minlength=self.strategy_count).tolist())

    def get_strategy_names(self, row: Ints) -> list[str]:
        """Return one strategy name per player of the profile `row`, role by role, in strategy order."""
        if self.has_player_columns:
            return [role.strategies[choice] for role, choice in zip(self.roles, row, strict=True)]
        (used,) = row.nonzero()
        return [self.strategy_names[index] for index in used.repeat(row[used]).tolist()]

    def to_counts(self, rows: Ints) -> Ints:
        """Convert `rows` (profiles, columns) to player counts (profiles, strategies)."""
        if not self.has_player_columns:
            return rows
        counts = np.zeros((len(rows), self.strategy_count), np.int64)
        np.put_along_axis(counts, rows + self.strategy_offsets, 1, axis=1)
        return counts

    def from_counts(self, counts: Ints) -> Ints:
        """Invert `to_counts`."""
        if not self.has_player_columns:
            return counts
        return counts.nonzero()[1].reshape(-1, len(self.roles)) - self.strategy_offsets

    def normalize_mixtures(self, weights: Floats) -> Floats:
        """Scale `weights` (..., strategies) to sum to 1 within each role."""
        return weights / np.add.reduceat(weights, self.strategy_offsets, axis=-1)[..., self.strategy_roles]

    def restrict_strategies(self, mask: Bools) -> Self:
        """Return the structure of the subgame whose strategies are selected by `mask` (strategies)."""
        roles = (
            replace(role, strategies=tuple(compress(role.strategies, mask[strategies])))
            for role, strategies in zip(self.roles, self.strategy_slices, strict=True)
        )
        return replace(self, roles=tuple(roles))

    def count_subgame_profiles(self, strategy_counts: Sequence[int]) -> int:
        """Return the number of profiles of a subgame with `strategy_counts` strategies per role."""
        player_counts = (role.player_count for role in self.roles)
        return math.prod(map(count_multisets, player_counts, strategy_counts, strict=True))


def count_multisets(player_count: int, strategy_count: int) -> int:
    """Return the number of ways to distribute interchangeable players over strategies."""
    return math.comb(player_count + strategy_count - 1, player_count)
