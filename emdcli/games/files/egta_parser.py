"""The JSON formats of role-symmetric games written by EGTAOnline and by the gameanalysis package.

A profile has one of four forms:

- gameanalysis: `{role: [[strategy, count, payoff or list of payoffs], ...]}`
- EGTAOnline summary: `symmetry_groups`, each with `role`, `strategy`, `count` and `payoff`
- EGTAOnline observations: also `observations`, each with `symmetry_groups` of `id` and `payoff`
- EGTAOnline full: also `observations`, each with `players` of `sid` (a group's `id`) and `p` (a payoff)
"""

import json
import math
import statistics
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from emdcli.games.observations import GameObservations
from emdcli.games.roles import Role, RoleStructure
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import InputError, require_input

MAX_PLAYERS = 1_000_000


class _SymmetryGroup(NamedTuple):
    role: str
    strategy: str
    player_count: int
    payoffs: list[float]
    """One per observation."""


def parse_egta(text: str) -> GameObservations:
    """Return every observation of the game. A profile with no payoffs, or with a null payoff, is missing.

    Raises:
        InputError: `text` is not a valid game, or has no observation.
    """
    try:
        document = json.loads(text, object_pairs_hook=_create_object)
    except (ValueError, RecursionError) as error:
        raise InputError(f"invalid JSON: {error}") from error
    with _translate_schema_errors("the top level"):
        structure = _parse_roles(document)
        profiles = _require_list(document["profiles"], "profiles")
    names = [(role.name, strategy) for role in structure.roles for strategy in role.strategies]
    columns = {name: column for column, name in enumerate(names)}
    rows, utilities = [], []
    for index, profile in enumerate(profiles):
        with _translate_schema_errors(f"profiles[{index}]"):
            row, samples = _encode_profile(structure, columns, _parse_groups(profile))
        rows += [row] * len(samples)
        utilities.append(samples)
    require_input(rows, "the game has no profile with payoffs")
    return GameObservations(structure, np.array(rows), np.concatenate(utilities))


def _create_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError(f"duplicate key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r}")
    return members


@contextmanager
def _translate_schema_errors(location: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise InputError(f"{location}: the EGTA format requires the key {error}") from error
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{location}: the structure is not that of an EGTA game ({error})") from error
    except InputError as error:
        raise InputError(f"{location}: {error}") from error


def _parse_roles(document: dict[str, Any]) -> RoleStructure:
    if "roles" in document:
        declarations = [(role["name"], role["count"], role["strategies"]) for role in document["roles"]]
    else:
        # The keys of a JSON object are unordered, so roles are sorted by name.
        players = sorted(document["players"].items())
        declarations = [(name, count, document["strategies"][name]) for name, count in players]
    roles = []
    for name, count, strategies in declarations:
        labels = [name, *_require_list(strategies, f"the strategies of role {name!r}")]
        require_input(
            all(isinstance(label, str) for label in labels), f"names must be strings; got {labels!r:.80}"
        )
        roles.append(Role(name, _parse_count(count), tuple(strategies)))
    return RoleStructure(tuple(roles))


def _parse_groups(profile: dict[str, Any]) -> list[_SymmetryGroup]:
    if "symmetry_groups" not in profile:
        return [
            _SymmetryGroup(role, strategy, _parse_count(count), _parse_payoffs(payoffs))
            for role, groups in profile.items()
            for strategy, count, payoffs in groups
        ]
    return [
        _SymmetryGroup(
            group["role"],
            group["strategy"],
            _parse_count(group["count"]),
            [_parse_observation(observation, group) for observation in profile["observations"] or []]
            if "observations" in profile
            else _parse_payoffs(group["payoff"]),
        )
        for group in profile["symmetry_groups"]
    ]


def _parse_observation(observation: dict[str, Any], group: dict[str, Any]) -> float:
    """Return the mean payoff of the players of `group`."""
    if "players" in observation:
        payoffs = [player["p"] for player in observation["players"] if player["sid"] == group["id"]]
        expected_count = group["count"]
    else:
        payoffs = [entry["payoff"] for entry in observation["symmetry_groups"] if entry["id"] == group["id"]]
        expected_count = 1
    require_input(
        len(payoffs) == expected_count,
        f"an observation has {len(payoffs)} payoffs for group {group['id']}; expected {expected_count}",
    )
    return statistics.fmean(_parse_payoffs(payoffs))


def _encode_profile(
    structure: RoleStructure, columns: dict[tuple[str, str], int], groups: list[_SymmetryGroup]
) -> tuple[Ints, Floats]:
    """Return the player counts (strategies) and the complete observations (observations, strategies)."""
    groups = [group for group in groups if group.player_count]
    lengths = sorted({len(group.payoffs) for group in groups})
    require_input(len(lengths) <= 1, f"each strategy must have the same number of payoffs; got {lengths}")
    row, samples = np.zeros(len(columns), np.int64), np.zeros((max(lengths, default=0), len(columns)))
    for role, strategy, player_count, payoffs in groups:
        require_input((role, strategy) in columns, f"strategy {strategy!r} of role {role!r} is not declared")
        column = columns[role, strategy]
        require_input(not row[column], f"strategy {strategy!r} of role {role!r} is listed twice")
        row[column], samples[:, column] = player_count, payoffs
    for declared, total in zip(
        structure.roles, np.add.reduceat(row, structure.strategy_offsets), strict=True
    ):
        require_input(
            total == declared.player_count,
            f"role {declared.name!r} has {total} players; expected {declared.player_count}",
        )
    return row, samples[~np.isnan(samples).any(axis=1)]


def _parse_count(value: Any) -> int:
    require_input(
        type(value) in (int, float) and 0 <= value <= MAX_PLAYERS and value % 1 == 0,
        f"a player count must be an integer from 0 to {MAX_PLAYERS:,}; got {value!r:.40}",
    )
    return int(value)


def _parse_payoffs(values: Any) -> list[float]:
    """Return one payoff or a list of payoffs as a list, with NaN for null."""
    payoffs = [
        math.nan if value is None else value for value in (values if isinstance(values, list) else [values])
    ]
    for payoff in payoffs:
        if type(payoff) not in (int, float) or math.isinf(payoff):
            raise InputError(f"a payoff must be a finite number or null; got {payoff!r:.40}")
    return payoffs


def _require_list(value: Any, description: str) -> list[Any]:
    if not isinstance(value, list):
        raise InputError(f"{description} must be a list; got {value!r:.40}")
    return value
