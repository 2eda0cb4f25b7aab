"""Recorded games, grouped by design and profile, from a table or from a game file."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from emdcli.domains.external.game_declaration import aggregate_utilities
from emdcli.games.design_space import Parameter, Theta
from emdcli.games.observations import GameObservations
from emdcli.games.roles import Role, RoleStructure
from emdcli.runtime.arrays import Bools, Floats, Ints

MAX_LISTED_PROFILES = 10

type ProfileKey = tuple[int, ...]
"""A profile, encoded as `RoleStructure` describes."""


@dataclass(frozen=True)
class GameTable:
    source_name: str
    players: RoleStructure
    parameters: tuple[Parameter, ...]
    cells: dict[Theta, dict[ProfileKey, Ints]]
    """The row indices of each design and profile."""
    objective: Floats
    """(rows,)"""
    utilities: Floats
    """(rows, players), in strategy order within each role; or (rows, profile columns)."""
    has_player_utilities: bool
    metrics: dict[str, Floats] = field(default_factory=dict)
    """(rows,), by name."""

    @classmethod
    def from_observations(cls, source_name: str, observations: GameObservations) -> Self:
        """Return the table of one game without parameters, whose objective is welfare."""
        cells: dict[Theta, dict[ProfileKey, Ints]] = {(): dict(group_rows(observations.rows))}
        return cls(
            source_name,
            observations.structure,
            (),
            cells,
            observations.welfare,
            observations.utilities,
            False,
        )

    @property
    def missing_profile_count(self) -> int:
        return sum(self.players.profile_count - len(design) for design in self.cells.values())

    def convert_to_columns(self, profile: Ints, utilities: Floats) -> Floats:
        """Return (profile columns, rows) from rows of `utilities` at `profile`."""
        if self.has_player_utilities:
            return aggregate_utilities(self.players, profile, utilities)
        return utilities.T

    def to_observations(self, theta: Theta) -> GameObservations:
        """Return the rows of the design `theta`."""
        cells = self.cells[theta]
        rows = np.repeat(np.array(list(cells)), [len(indices) for indices in cells.values()], axis=0)
        utilities = [
            self.convert_to_columns(np.array(key), self.utilities[indices]).T
            for key, indices in cells.items()
        ]
        return GameObservations(self.players, rows, np.concatenate(utilities))

    def restrict_strategies(self, mask: Bools) -> Self:
        """Return the table of the subgame whose strategies are selected by `mask` (strategies,)."""
        players, cells = self.players.restrict_strategies(mask), {}
        for theta, design in self.cells.items():
            counts = self.players.to_counts(np.array(list(design)))
            is_included = ~counts[:, ~mask].any(axis=1)
            keys = map(tuple, players.from_counts(counts[is_included][:, mask]).tolist())
            cells[theta] = dict(zip(keys, itertools.compress(design.values(), is_included), strict=True))
        has_strategy_columns = not (self.has_player_utilities or players.has_player_columns)
        utilities = self.utilities[:, mask] if has_strategy_columns else self.utilities
        return replace(self, players=players, cells=cells, utilities=utilities)

    def format_profile_cell(self, theta: Theta, key: ProfileKey) -> str:
        return format_cell(theta, self.players.get_strategy_names(np.array(key)))

    def describe_missing_profiles(self) -> str:
        """Return a clause that names up to `MAX_LISTED_PROFILES` profiles without rows."""
        players = self.players
        examples = (
            self.format_profile_cell(theta, key)
            for theta, design in self.cells.items()
            if len(design) < players.profile_count
            for choices in _iterate_choices(players.roles)
            if (key := players.encode_choices(choices)) not in design
        )
        remaining_count = self.missing_profile_count - MAX_LISTED_PROFILES
        remainder = f"; and {remaining_count:,} more" if remaining_count > 0 else ""
        listed = "; ".join(itertools.islice(examples, MAX_LISTED_PROFILES))
        return f"{self.source_name} has no row for {listed}{remainder}"


def format_cell(theta: Theta, strategies: Sequence[str]) -> str:
    return f"({' '.join(strategies)})" + (f" at θ = {list(theta)}" if theta else "")


def group_rows(keys: Ints) -> Iterator[tuple[tuple[int, ...], Ints]]:
    """Yield each distinct row of `keys`, with its row indices."""
    narrow = keys.astype(np.min_scalar_type(keys.max()))  # NumPy sorts small integers in linear time.
    order = np.lexsort(narrow.T[::-1])
    starts = np.flatnonzero(np.diff(narrow[order], axis=0).any(axis=1)) + 1
    for rows in np.split(order, starts):
        yield tuple(keys[rows[0]].tolist()), rows


def _iterate_choices(roles: Sequence[Role]) -> Iterator[tuple[int, ...]]:
    """Yield each profile's strategy per player. `itertools.product` would store each role's profiles."""
    if len(roles) == 1:
        yield from itertools.combinations_with_replacement(
            range(roles[0].strategy_count), roles[0].player_count
        )
        return
    for first in _iterate_choices(roles[: len(roles) // 2]):
        yield from (first + second for second in _iterate_choices(roles[len(roles) // 2 :]))
