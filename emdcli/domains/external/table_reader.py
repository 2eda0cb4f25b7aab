"""Reading a table with one game per row into a `GameTable`."""

import re
from typing import Any

import numpy as np

from emdcli.data.dialect import normalize_column_name
from emdcli.data.number_parsing import is_number
from emdcli.data.table import DataTable
from emdcli.domains.external.game_declaration import ExternalGameConfig, parse_role_declarations
from emdcli.domains.external.game_table import GameTable, group_rows
from emdcli.domains.external.table_symmetry import check_table_symmetry
from emdcli.games.design_space import Coordinate, Parameter, Theta
from emdcli.games.roles import Role, RoleStructure
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import require_input

THETA, STRATEGY, UTILITY = r"theta(_.+|\d*)", r"strategy_?\d+", r"utility_?\d+"


def open_data_table(source: Any, config: ExternalGameConfig, decimal_mark: str | None) -> DataTable:
    """Open `source`, a path or a DataFrame, as a table of games."""
    names = [config.objective, *(metric.name for metric in config.metrics)]
    known = "|".join([THETA, STRATEGY, UTILITY, *map(re.escape, map(normalize_column_name, names))])
    return DataTable(
        source, known=known, text=STRATEGY, decimal_mark=decimal_mark, decimal_mark_key="domain.decimal_mark"
    )


def read_game_table(table: DataTable, config: ExternalGameConfig) -> GameTable:
    """Group the rows of `table`. Without a `theta_` column they belong to one design, the empty tuple.

    Raises:
        InputError: a column is missing, a value is out of range, or the rows contradict a declared symmetry.
    """
    axes = [_parse_parameter(table, name) for name in _find_numbered_columns(table, THETA)]
    players, choices, utilities, player_orders = _read_players(table, config)
    objective_column = table.get_column_index(config.objective, "domain.objective")
    objective = table.read_numbers(objective_column, *(config.parse_range("objective_range") or ()))
    metrics = {
        metric.name: table.read_numbers(
            table.get_column_index(metric.name, "domain.metric_ranges"), *(metric.bounds or ())
        )
        for metric in config.metrics
    }
    cells: dict[Theta, dict[tuple[int, ...], Ints]] = {}
    for key, rows in group_rows(np.column_stack([*(codes for _, _, codes in axes), choices])):
        theta = tuple(values[code] for (_, values, _), code in zip(axes, key, strict=False))
        cells.setdefault(theta, {})[players.encode_choices(key[len(axes) :])] = rows
    parameters = tuple(parameter for parameter, _, _ in axes)
    games = GameTable(table.path, players, parameters, cells, objective, utilities, True, metrics)
    if players.has_interchangeable_players:
        check_table_symmetry(games, player_orders, config)
    return games


def _read_players(table: DataTable, config: ExternalGameConfig) -> tuple[RoleStructure, Ints, Floats, Ints]:
    """Return the roles, and each row's strategies, utilities and original player indices, (rows, players).

    The players of a role are sorted by strategy.
    """
    strategy_columns = _find_numbered_columns(table, STRATEGY)
    utility_columns = _find_numbered_columns(table, UTILITY)
    require_input(
        strategy_columns
        and list(map(_parse_column_number, strategy_columns))
        == list(map(_parse_column_number, utility_columns)),
        f"{table.path} needs columns strategy_1, utility_1, strategy_2, utility_2 and so on, "
        f"a pair per player; it has {', '.join(strategy_columns + utility_columns) or 'none of them'}",
    )
    labels = [table.read_labels(name) for name in strategy_columns]
    players = _build_roles(table.path, config, [column.names for column in labels])
    choices = np.column_stack(
        [
            column.encode_against(names)
            for column, names in zip(labels, players.player_strategies, strict=True)
        ]
    )
    bounds = config.parse_range("utility_range") or ()
    utilities = np.column_stack([table.read_numbers(name, *bounds) for name in utility_columns])
    if not players.has_interchangeable_players:
        return players, choices, utilities, np.broadcast_to(np.arange(len(labels)), choices.shape)
    orders = np.argsort(choices + players.strategy_offsets[players.player_roles], axis=1, kind="stable")
    return players, np.take_along_axis(choices, orders, 1), np.take_along_axis(utilities, orders, 1), orders


def _build_roles(source_name: str, config: ExternalGameConfig, names: list[list[str]]) -> RoleStructure:
    """Return the roles that `config` declares; `names` lists the strategies in each player's column."""
    if config.roles is None:
        if config.symmetric:
            return RoleStructure.create_symmetric(len(names), sorted(set().union(*names)))
        return RoleStructure.create_asymmetric(map(sorted, names))
    declarations = parse_role_declarations(config.format_key("roles"), config.roles)
    player_count = sum(declaration.player_count for declaration in declarations)
    require_input(
        player_count == len(names),
        f"domain.roles has {player_count} players, but {source_name} has {len(names)} strategy columns",
    )
    roles: list[Role] = []
    for name, count, strategies in declarations:
        start = sum(role.player_count for role in roles)
        observed = sorted(set().union(*names[start : start + count]))
        undeclared = [strategy for strategy in observed if strategy not in (strategies or observed)]
        require_input(
            not undeclared,
            f"domain.roles.{name}.strategies lacks {undeclared}, which {source_name} has for players "
            f"{start + 1} to {start + count}",
        )
        roles.append(Role(name, count, strategies or tuple(observed)))
    return RoleStructure(tuple(roles))


def _parse_column_number(column: str) -> int:
    digits = re.fullmatch(r"[a-z]+_?(\d+)", column)
    return int(digits[1]) if digits else -1


def _find_numbered_columns(table: DataTable, pattern: str) -> list[str]:
    """Return numbered columns in the order of their numbers, after any others in the file's order."""
    return sorted(table.find_columns(pattern), key=_parse_column_number)


def _parse_parameter(table: DataTable, column: str) -> tuple[Parameter, list[Coordinate], Ints]:
    """Return the parameter, its values in order, and each row's index among them."""
    name = column if _parse_column_number(column) >= 0 else column.removeprefix("theta_")
    labels = table.read_labels(column)
    if not any(map(is_number, labels.names)):
        choices = sorted(labels.names)
        parameter = Parameter(name, kind="categorical", choices=tuple(choices))
        return parameter, [*choices], labels.encode_against(choices)
    numbers, codes = np.unique(table.read_numbers(column), return_inverse=True)
    values = numbers.tolist()
    return Parameter(name, values[0], values[-1]), values, codes
