"""The test that a table's results do not depend on the order of the players within a role."""

from collections.abc import Iterator

import numpy as np

from emdcli.domains.external.game_declaration import ExternalGameConfig
from emdcli.domains.external.game_table import GameTable, format_cell, group_rows
from emdcli.domains.external.hypothesis_tests import RELATIVE_TOLERANCE, find_nonzero_mean
from emdcli.runtime.arrays import Ints
from emdcli.runtime.errors import InputError

SYMMETRY_ALPHA = 5e-7
MIN_TESTED_ROWS = 32
"""Fewer rows cannot be significant at SYMMETRY_ALPHA."""


def check_table_symmetry(table: GameTable, player_orders: Ints, config: ExternalGameConfig) -> None:
    """Raise InputError if the rows of one profile depend on the order of a role's players.

    Args:
        player_orders: the original player index of each entry of `table.utilities`, (rows, players).
    """
    players = table.players
    comparisons = [
        (theta, key, *comparison)
        for theta, design in table.cells.items()
        for key, rows in design.items()
        if len(rows) >= MIN_TESTED_ROWS
        for comparison in _list_comparisons(np.repeat(np.arange(len(key)), key), rows, player_orders)
    ]
    # Roles may have different units of utility.
    role_magnitudes = np.zeros(len(players.roles))
    np.maximum.at(role_magnitudes, players.player_roles, np.abs(table.utilities).max(axis=0))
    metrics = {config.objective: table.objective} | table.metrics
    names, metric_values = list(metrics), np.column_stack(list(metrics.values()))
    magnitudes = np.append(np.abs(metric_values).max(axis=0), role_magnitudes[players.player_roles])
    for theta, key, rows, other_rows, permutation in comparisons:
        samples = np.column_stack([metric_values[rows], table.utilities[rows]])
        others = np.column_stack([metric_values[other_rows], table.utilities[other_rows][:, permutation]])
        alpha = SYMMETRY_ALPHA / len(comparisons)
        if (column := find_nonzero_mean(samples - others, RELATIVE_TOLERANCE * magnitudes, alpha)) is None:
            continue
        strategies, descriptions = players.get_strategy_names(np.array(key)), []
        for values, order, indices in (
            (samples, player_orders[rows[0]], np.arange(players.player_count)),
            (others, player_orders[other_rows[0]], permutation),
        ):
            player = column - len(names)
            quantity = names[column] if player < 0 else f"player {order[indices[player]] + 1}'s utility"
            cell = format_cell(theta, [strategies[index] for index in np.argsort(order)])
            descriptions.append(f"{quantity} averages {values[:, column].mean():.6g} for {cell}")
        claim, remedy = config.describe_symmetry()
        raise InputError(
            f"{claim}, but in {table.source_name} {', and '.join(descriptions)}; {remedy} or, if players "
            "are numbered by outcome, shuffle them in each row"
        )


def _list_comparisons(strategies: Ints, rows: Ints, player_orders: Ints) -> Iterator[tuple[Ints, Ints, Ints]]:
    """Yield (rows, other rows, permutation of the others' players) that are exchangeable under symmetry.

    `strategies` is each player's strategy index, in ascending order.
    """
    groups = sorted((rows[indices] for _, indices in group_rows(player_orders[rows])), key=len, reverse=True)
    identity = np.arange(len(strategies))
    for group in groups[1:]:
        # Rows with equal indices may be paired, so even rows are compared with odd rows.
        if 2 * (pair_count := len(group) // 2) >= MIN_TESTED_ROWS:
            yield groups[0][::2][:pair_count], group[1::2], identity
    for index in np.flatnonzero(np.diff(strategies) == 0).tolist():
        swapped = identity.copy()
        swapped[[index, index + 1]] = index + 1, index
        yield groups[0], groups[0], swapped
