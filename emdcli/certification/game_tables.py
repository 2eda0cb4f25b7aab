"""The tables of `certifier=pac`: the trials, and the game at the chosen design."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from emdcli.certification.concept_tables import (
    build_concept_tables,
    build_interval_columns,
    build_revenue_columns,
    should_solve,
)
from emdcli.games.design_space import Recommendation, Theta
from emdcli.games.empirical import EmpiricalGame
from emdcli.games.equilibria.mixed import MixedNash
from emdcli.games.equilibria.nash import PureNash
from emdcli.games.equilibria.sink import SinkEquilibrium
from emdcli.games.evaluation import DesignEvaluator, Measurement
from emdcli.games.paired_comparison import PairedComparison
from emdcli.statistics.confidence_intervals import IntervalArray
from emdcli.statistics.intervals import Interval

MAX_EDGES = 100_000
MAX_STRATEGY_COLUMNS = 64
"""Above this, `profiles.csv` has utilities per player, since most cells per strategy would be empty."""


def build_game_tables(
    evaluator: DesignEvaluator, result: Measurement, comparison: PairedComparison | None
) -> dict[str, pd.DataFrame]:
    """Return `profiles` and the concept tables, with `edges` and `mixed` where the game is small enough."""
    game, profiles, selected_concept = result.game, evaluator.profiles, evaluator.equilibrium
    names = np.array([profiles.get_profile_name(profile) for profile in range(len(profiles))], object)
    nash = PureNash.from_concept(selected_concept)
    sink = SinkEquilibrium.from_concept(selected_concept)
    mixed = MixedNash.from_concept(selected_concept)
    tables = {
        "profiles": _build_profiles_table(result, names, nash, sink),
        **build_concept_tables(evaluator, result, comparison),
    }
    if profiles.edge_count and not evaluator.has_guaranteed_incentives:
        tables["profiles"]["nash_proved"] = "undecided"
    if profiles.edge_count <= MAX_EDGES:
        tables["edges"] = _build_edges_table(game, names, sink.gain_threshold)
    if profiles.edge_count and should_solve(mixed, selected_concept, profiles):
        tables["mixed"] = _build_mixed_table(game, mixed)
    return {name: table for name, table in tables.items() if len(table.columns)}


def build_trials_table(
    recommendations: list[Recommendation], held_out_intervals: dict[Theta, Interval]
) -> pd.DataFrame:
    """Return one row per trial, with the search's estimate and the held-out interval of its design."""
    return pd.DataFrame(
        {"trial": trial}
        | {f"theta_{axis}": value for axis, value in enumerate(theta)}
        | {"revenue": measured_objective}
        | {f"fresh_{name}": value for name, value in build_revenue_columns(held_out_intervals[theta]).items()}
        for trial, theta, measured_objective, *_ in recommendations
    )


def _build_profiles_table(
    result: Measurement, names: NDArray[np.object_], nash: PureNash, sink: SinkEquilibrium
) -> pd.DataFrame:
    game, profiles, players = result.game, result.game.profiles, result.game.profiles.structure
    if players.has_player_columns or players.column_count > max(MAX_STRATEGY_COLUMNS, players.player_count):
        labels: Sequence[object] = range(1, players.player_count + 1)
        utilities = np.repeat(game.utilities, profiles.entry_player_counts, axis=1).reshape(3, len(names), -1)
    else:
        labels, utilities = players.strategy_labels, np.full((3, *profiles.rows.shape), np.nan)
        utilities[:, profiles.entry_profiles, profiles.entry_columns] = game.utilities
    columns = {
        "profile": names,
        **build_revenue_columns(game.objective),
        **build_interval_columns("regret", game.regret),
    }
    for column_index, label in enumerate(labels):
        columns |= build_interval_columns(f"utility_{label}", IntervalArray(*utilities[:, :, column_index]))
    empirical, possible, certain = nash.find_members(game)
    nash_status = np.where(certain, "yes", np.where(possible, "undecided", "no"))
    flags = {"sink": sink.find_members(game), "nash": empirical, "nash_proved": nash_status}
    return pd.DataFrame(columns | flags | {"weight": result.outcome.weights})


def _build_edges_table(game: EmpiricalGame, names: NDArray[np.object_], tolerance: float) -> pd.DataFrame:
    endpoints = {
        "source": names[game.profiles.source_profiles],
        "target": names[game.profiles.target_profiles],
    }
    edges = pd.DataFrame(endpoints | dict(zip(("gain", "low", "high"), game.gains, strict=True)))
    return edges[edges["gain"] >= -tolerance].reset_index(drop=True)


def _build_mixed_table(game: EmpiricalGame, mixed: MixedNash) -> pd.DataFrame:
    labels = [f"p_{label}" for label in game.profiles.structure.strategy_labels]
    return pd.DataFrame(
        dict(zip(labels, equilibrium.mixture, strict=True))
        | build_revenue_columns(equilibrium.objective)
        | build_interval_columns("regret", equilibrium.regret)
        | {"subsets": " ".join(map(str, equilibrium.subsets))}
        for equilibrium in mixed.find_equilibria(game)
    )
