"""Validation of a user's game declaration, from a class or a config, and its conversion to `GameSpec`."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from emdcli.games.design_space import DesignSpace, Parameter
from emdcli.games.roles import Role, RoleStructure
from emdcli.games.simulated_game import GameSpec, Metric
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import InputError, require_input, require_positive
from emdcli.statistics.intervals import Range

MAX_PLAYERS = 10_000
MAX_INTEGER = 2**50
"""Searches encode integers as floats, which must keep them distinct."""
MIN_FLOAT_COUNT = 2**24
"""A real range holds more floats than any search has measurements, so a new design always exists."""
SCALE_NAMES = ("log", "log-uniform", "loguniform", "uniform", "linear", "int", "integer", "float", "real")
ROLE_FORM = "{players: N, strategies: [...]}"
PARAMETER_FORMS = "a range [low, high], {integers: [low, high]} or {choices: [...]}"


class RoleDeclaration(NamedTuple):
    name: str
    player_count: int
    strategies: tuple[str, ...]
    """Empty if they are not declared."""


@dataclass(kw_only=True)
class ExternalGameConfig:
    """Settings of any user's game. `symmetric` defaults to false: assuming it could give a wrong result."""

    symmetric: bool = False
    roles: Any = None
    objective: str = "revenue"
    objective_range: list[float] | None = None
    utility_range: list[float] | None = None
    noise_scale: float | None = None
    metric_ranges: Any = None

    def __post_init__(self) -> None:
        require_input(
            isinstance(self.symmetric, bool | np.bool_),
            f"{self.format_key('symmetric')} must be true or false; got {self.symmetric!r}",
        )
        self.symmetric = bool(self.symmetric)
        require_input(
            self.roles is None or not self.symmetric,
            f"{self.format_key('roles')} already declares which players are interchangeable; remove "
            f"{self.format_key('symmetric')}",
        )
        self.require_type("objective", str, "the objective's name, as a string")
        if self.noise_scale is not None:
            self.require_type("noise_scale", Real, "a number")
            self.noise_scale = float(self.noise_scale)
            require_positive(self.format_key("noise_scale"), self.noise_scale)
        self.metrics = self._parse_metrics()

    def _parse_metrics(self) -> tuple[Metric, ...]:
        """Return the metrics other than the objective, whose entry sets `objective_range`."""
        key, ranges = (
            self.format_key("metric_ranges"),
            {} if self.metric_ranges is None else self.metric_ranges,
        )
        require_input(
            isinstance(ranges, Mapping) and all(isinstance(name, str) and name for name in ranges),
            f"{key} must map each metric's name to its range [low, high]; got {ranges!r}",
        )
        bounds = {name: _parse_range(f"{key}.{name}", ranges[name]) for name in sorted(ranges)}
        if objective_range := bounds.pop(self.objective, None):
            require_input(
                self.parse_range("objective_range") in (None, objective_range),
                f"{key}.{self.objective} and {self.format_key('objective_range')} differ; declare one",
            )
            self.objective_range = list(objective_range)
        return tuple(Metric(name, metric_range) for name, metric_range in bounds.items())

    def require_type(self, name: str, expected_type: type, description: str) -> None:
        """Raise InputError unless the setting `name` is an `expected_type`. A bool is not a number."""
        value = getattr(self, name)
        require_input(
            isinstance(value, expected_type) and not isinstance(value, bool),
            f"{self.format_key(name)} must be {description}; got {value!r}",
        )

    def format_key(self, name: str) -> str:
        """Return a setting's name as the user writes it."""
        return f"domain.{name}"

    def describe_symmetry(self) -> tuple[str, str]:
        """Return the declaration that a failed symmetry check contradicts, and the remedy."""
        if self.roles is None:
            return f"{self.format_key('symmetric')} is true", f"set {self.format_key('symmetric')} to false"
        claim = f"{self.format_key('roles')} declares the players of a role interchangeable"
        return claim, "give players that differ separate roles"

    def parse_range(self, name: str) -> Range | None:
        return _parse_range(self.format_key(name), getattr(self, name))

    def build_game_spec(self, players: RoleStructure, space: DesignSpace, **fields: Any) -> GameSpec:
        return GameSpec(
            players=players,
            space=space,
            objective_range=self.parse_range("objective_range"),
            utility_range=self.parse_range("utility_range"),
            noise_scale=self.noise_scale,
            objective=self.objective,
            metrics=self.metrics,
            **fields,
        )


def parse_design_space(key: str, parameters: Any) -> DesignSpace:
    """Return the space that `parameters` declares. Raises InputError, naming `key`, if it is malformed."""
    require_input(
        isinstance(parameters, Mapping) and parameters, f"{key} must map each parameter's name to its range"
    )
    require_input(len(set(map(str, parameters))) == len(parameters), f"{key} has a duplicate name")
    return DesignSpace(
        tuple(_parse_parameter(key, str(name), declaration) for name, declaration in parameters.items())
    )


def parse_players(key: str, strategies: Any, players: Any, symmetric: bool) -> RoleStructure:
    """`strategies` is one list of names for all `players`, or a list for each."""
    require_input(_is_list(strategies), f"{key} must be a list of names, or one such list per player")
    if not all(map(_is_list, strategies)):
        require_input(
            isinstance(players, int) and 1 <= players <= MAX_PLAYERS,
            f"{key} is one list for all, so `players` must be from 1 to {MAX_PLAYERS:,}; got {players}",
        )
        strategies = [strategies] * players
    require_input(
        players in (None, len(strategies)), f"{key} has {len(strategies)} lists for {players} players"
    )
    lists = [_parse_strategy_names(key, names) for names in strategies]
    require_input(
        not symmetric or len(set(lists)) == 1, f"{key} must be the same for all in a symmetric game"
    )
    if symmetric:
        return RoleStructure.create_symmetric(len(lists), lists[0])
    return RoleStructure.create_asymmetric(lists)


def parse_role_declarations(key: str, roles: Any) -> list[RoleDeclaration]:
    """Validate `roles`, a mapping from each role's name to its `players` and, optionally, `strategies`."""
    require_input(
        isinstance(roles, Mapping) and roles, f"{key} must map each role's name to {ROLE_FORM}; got {roles}"
    )
    declarations = []
    for name, role in roles.items():
        require_input(
            isinstance(role, Mapping) and {"players"} <= set(role) <= {"players", "strategies"},
            f"{key}.{name} must be {ROLE_FORM}; got {role}",
        )
        count = role["players"]
        require_input(
            isinstance(count, Integral) and not isinstance(count, bool) and int(count) >= 1,
            f"{key}.{name}.players must be an integer of at least 1; got {count!r}",
        )
        names = _parse_strategy_names(f"{key}.{name}.strategies", role["strategies"]) if len(role) > 1 else ()
        declarations.append(RoleDeclaration(str(name), int(count), names))
    player_count = sum(declaration.player_count for declaration in declarations)
    require_input(
        player_count <= MAX_PLAYERS, f"{key} has {player_count:,} players; the limit is {MAX_PLAYERS:,}"
    )
    return declarations


def parse_roles(key: str, roles: Any, player_count: int | None) -> RoleStructure:
    """Return the structure that `roles` declares in full. `player_count` is None or the total."""
    declarations = parse_role_declarations(key, roles)
    for declaration in declarations:
        require_input(declaration.strategies, f"{key}.{declaration.name} must be {ROLE_FORM}")
    players = RoleStructure(tuple(Role(*declaration) for declaration in declarations))
    require_input(
        player_count in (None, players.player_count),
        f"{key} has {players.player_count} players, but `players` is {player_count}",
    )
    return players


def aggregate_utilities(players: RoleStructure, profile: Ints, utilities: Floats) -> Floats:
    """Return (profile columns, draws) from `utilities` (draws, players); an unused strategy's row is 0."""
    columns = np.zeros((players.column_count, len(utilities)))
    write_column_utilities(players, profile, utilities, columns)
    return columns


def write_column_utilities(players: RoleStructure, profile: Ints, utilities: Floats, columns: Floats) -> None:
    """Write the means of `utilities` (draws, players) to the rows of `columns` that `profile` uses."""
    if players.has_player_columns:
        columns[:] = utilities.T
        return
    (used,) = profile.nonzero()
    counts = profile[used]
    columns[used] = np.add.reduceat(utilities.T, counts.cumsum() - counts) / counts[:, None]


def _parse_strategy_names(key: str, names: Any) -> tuple[str, ...]:
    require_input(
        _is_list(names) and all(isinstance(name, str) for name in names) and len(set(names)) == len(names),
        f"{key} must be different names, as text; got {names}",
    )
    return tuple(names)


def _parse_range(key: str, declaration: Any) -> Range | None:
    if declaration is None:
        return None
    require_input(
        _is_pair(declaration) and -math.inf < declaration[0] < declaration[1] < math.inf,
        f"{key} must be two finite numbers, the lower first; got {declaration}",
    )
    return Range(float(declaration[0]), float(declaration[1]))


def _parse_parameter(key: str, name: str, declaration: Any) -> Parameter:
    key = f"{key}.{name}"
    match declaration:
        case Mapping() if len(declaration) != 1:
            pass
        case range() if declaration and declaration.step == 1:
            return _parse_integer_range(key, name, declaration[0], declaration[-1])
        case {"integers": bounds} if _is_pair(bounds) and all(isinstance(end, Integral) for end in bounds):
            return _parse_integer_range(key, name, int(bounds[0]), int(bounds[1]))
        case {"choices": choices} if _is_choices(choices):
            return Parameter(name, kind="categorical", choices=tuple(choices))
        case _ if _is_pair(declaration) and not isinstance(declaration, range):
            return _parse_real_range(key, name, float(declaration[0]), float(declaration[1]))
        case _ if _is_choices(declaration):
            parameter = Parameter(name, kind="categorical", choices=tuple(declaration))
            require_input(
                not _is_range_with_option(declaration),
                f"{key}={declaration} is ambiguous: a range is [low, high], with no step, count or scale; "
                f"if these are three choices, write {{choices: {list(declaration)}}}",
            )
            return parameter
    raise InputError(f"{key} must be {PARAMETER_FORMS}; got {declaration}")


def _parse_integer_range(key: str, name: str, low: int, high: int) -> Parameter:
    require_input(max(abs(low), abs(high)) <= MAX_INTEGER, f"{key} must lie within ±2^50; got {low}, {high}")
    return Parameter(name, low, high, "integer")


def _parse_real_range(key: str, name: str, low: float, high: float) -> Parameter:
    parameter = Parameter(name, low, high)
    require_input(
        low == high or MIN_FLOAT_COUNT * math.ulp(max(abs(low), abs(high))) <= high - low < math.inf,
        f"{key}=[{low}, {high}] is too narrow or too wide for floating-point arithmetic; rescale it",
    )
    return parameter


def _is_range_with_option(declaration: Sequence[Any]) -> bool:
    """Whether `declaration` reads as (low, high, step), (low, high, point count) or (low, high, scale)."""
    if (
        isinstance(declaration, range)
        or len(declaration) != 3
        or not _is_pair(declaration[:2])
        or declaration[0] >= declaration[1]
    ):
        return False
    low, high, option = declaration
    if isinstance(option, str):
        return option in SCALE_NAMES
    return bool(0 < option <= high - low) or (isinstance(option, int) and isinstance(high, float))


def _is_list(declaration: Any) -> bool:
    return isinstance(declaration, Sequence) and not isinstance(declaration, str) and len(declaration) > 0


def _is_pair(declaration: Any) -> bool:
    return (
        _is_list(declaration)
        and len(declaration) == 2
        and all(isinstance(end, Real) and not isinstance(end, bool) for end in declaration)
    )


def _is_choices(declaration: Any) -> bool:
    return _is_list(declaration) and all(isinstance(choice, int | float | str) for choice in declaration)
