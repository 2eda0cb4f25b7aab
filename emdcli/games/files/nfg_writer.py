"""The empirical game in Gambit's strategic-form format."""

import math
import re

import numpy as np

from emdcli.games.empirical import EmpiricalGame
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.games.roles import RoleStructure
from emdcli.runtime.arrays import Ints

MAX_PAYOFFS = 1_000_000
MAX_PLAYERS = 1_000


def can_format_nfg(profiles: RoleProfileIndex) -> bool:
    """Return whether the game's full normal form is within `MAX_PLAYERS` and `MAX_PAYOFFS`."""
    players = profiles.structure
    return (
        players.player_count <= MAX_PLAYERS
        and players.player_count * math.prod(map(len, players.player_strategies)) <= MAX_PAYOFFS
    )


def format_nfg(game: EmpiricalGame, title: str) -> str:
    """Return the mean utilities of `game` as the text of a `.nfg` file in payoff form."""
    players = game.profiles.structure
    names = " ".join(map(_quote_label, _list_player_names(players)))
    strategies = " ".join(
        "{ " + " ".join(map(_quote_label, labels)) + " }" for labels in players.player_strategies
    )
    # Gambit reads decimals as exact fractions; these are the shortest that round-trip.
    payoffs = np.array([np.format_float_positional(u, trim="-") for u in game.utilities.mean], object)
    lines = map(" ".join, payoffs[_list_payoff_indices(game.profiles)].tolist())
    return "\n".join(
        [f"NFG 1 R {_quote_label(title)} {{ {names} }}", f"{{ {strategies} }}", '""', "", *lines, ""]
    )


def _list_payoff_indices(profiles: RoleProfileIndex) -> Ints:
    """Return payoff indices, (pure profiles, players); the first player's strategy varies fastest."""
    players = profiles.structure
    sizes = np.array([len(labels) for labels in players.player_strategies])
    choices = np.arange(sizes.prod())[:, None] // (np.cumprod(sizes) // sizes) % sizes
    strategies = choices + players.strategy_offsets[players.player_roles]
    # In ascending order of each player's strategy index, profiles are sorted lexicographically.
    profile_indices = np.unique(np.sort(strategies), axis=0, return_inverse=True)[1].reshape(-1, 1)
    entry_keys = profiles.entry_profiles * players.strategy_count + profiles.entry_strategies
    return np.searchsorted(entry_keys, profile_indices * players.strategy_count + strategies)


def _list_player_names(players: RoleStructure) -> list[str]:
    if len(players.roles) == 1:
        return [f"Player {player + 1}" for player in range(players.player_count)]
    return [
        role.name if players.has_player_columns else f"{role.name} {player + 1}"
        for role in players.roles
        for player in range(role.player_count)
    ]


def _quote_label(text: str) -> str:
    """Gambit rejects control characters and repeated or outer spaces, and cannot escape a backslash."""
    label = re.sub(r"[\s\x00-\x1f\x7f-\x9f]+", " ", text).strip()
    return '"' + label.replace("\\", "/").replace('"', '\\"') + '"'
