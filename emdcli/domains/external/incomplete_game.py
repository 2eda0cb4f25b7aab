"""The analysis of a recorded game with missing profiles, and its tables."""

from collections import Counter
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
lazy import pandas as pd

from emdcli.domains.external.game_table import GameTable
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.games.subgames import Candidate, analyze_subgames
from emdcli.runtime.arrays import Bools
from emdcli.runtime.errors import require_input
from emdcli.statistics.moments import Moments
from emdcli.storage.stage_result import StageResult

STATUSES = ("confirmed", "unconfirmed", "refuted")


@dataclass(frozen=True, kw_only=True)
class IncompleteGameResult(StageResult):
    missing_profile_count: int
    subgame: dict[str, list[str]]
    """The strategies, by role, of the subgame that the run's figures describe."""

    def to_summary(self) -> dict[str, Any]:
        return {"missing_profiles": self.missing_profile_count, "subgame": self.subgame}


class IncompleteGame:
    """The complete subgames of a table of one design, and their equilibria.

    Raises:
        InputError: no subgame is complete, or a limit of `analyze_subgames` is exceeded.
    """

    def __init__(self, table: GameTable) -> None:
        (self._theta,) = table.cells
        self._table, self._analysis = table, analyze_subgames(table.to_observations(self._theta))
        subgames, candidates = self._analysis.subgames, self._analysis.candidates
        require_input(len(subgames), "no subgame is complete")

        def rank_subgame(subgame: Bools) -> int:
            statuses = [entry.status for entry in candidates if not entry.mixture[~subgame].any()]
            return min(map(STATUSES.index, statuses), default=len(STATUSES))

        self.selected_subgame: Bools = min(subgames, key=rank_subgame)
        """The largest subgame with a confirmed equilibrium; else an unconfirmed one; else the largest."""

    def build_result(self, delta: float, hint: str) -> IncompleteGameResult:
        """Return the tables, with intervals at level 1 - `delta`, and a warning that ends in `hint`."""
        table, analysis, players = self._table, self._analysis, self._table.players
        status_counts = Counter[str](candidate.status for candidate in analysis.candidates)
        next_count = len(analysis.next_profiles)
        warning = (
            f"The game lacks {table.missing_profile_count:,} of its {players.profile_count:,} profiles, so "
            f"these figures describe the complete subgame {self._format_subgame(self.selected_subgame)}. "
            f"Mixed equilibria of all complete subgames, tested in the whole game (candidates.csv): "
            f"{', '.join(f'{status_counts[status]:,} {status}' for status in STATUSES)}. "
            f"Profiles to simulate next (next_profiles.csv): {next_count:,}.{hint}"
        )
        subgame = players.restrict_strategies(self.selected_subgame)
        return IncompleteGameResult(
            missing_profile_count=table.missing_profile_count,
            subgame={role.name: list(role.strategies) for role in subgame.roles},
            tables={
                "subgames": self._build_subgames_table(),
                "candidates": pd.DataFrame(
                    (self._build_candidate_row(candidate, delta) for candidate in analysis.candidates),
                    columns=[
                        "status",
                        "revenue",
                        "low",
                        "high",
                        *(f"p_{x}" for x in players.strategy_labels),
                    ],
                ),
                "next_profiles": self._build_next_profiles_table(),
            },
            warnings=[warning],
        )

    def _format_subgame(self, subgame: Bools) -> str:
        roles = self._table.players.restrict_strategies(subgame).roles
        return " × ".join(f"{{{', '.join(role.strategies)}}}" for role in roles)

    def _build_subgames_table(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "strategies": self._format_subgame(subgame),
                "profiles": self._table.players.restrict_strategies(subgame).profile_count,
                "selected": np.array_equal(subgame, self.selected_subgame),
            }
            for subgame in self._analysis.subgames
        )

    def _build_candidate_row(self, candidate: Candidate, delta: float) -> list[Any]:
        """The interval is a normal approximation for this mixture, under any dependence between profiles."""
        support = candidate.mixture > 0
        table = self._table.restrict_strategies(support)
        profiles, cells = RoleProfileIndex(table.players), table.cells[self._theta]
        weights = profiles.compute_profile_probabilities(candidate.mixture[support])
        moments = Moments.concatenate_moments(
            Moments.from_samples(table.objective[None, cells[tuple(row)]]) for row in profiles.rows.tolist()
        )
        mean, radius = (
            weights @ moments.mean,
            -NormalDist().inv_cdf(delta / 2) * weights @ moments.standard_error,
        )
        return [candidate.status, mean, mean - radius, mean + radius, *candidate.mixture]

    def _build_next_profiles_table(self) -> pd.DataFrame:
        players = self._table.players
        return pd.DataFrame(
            (
                [
                    " ".join(players.get_strategy_names(players.from_counts(np.array([counts]))[0])),
                    reason,
                    *counts,
                ]
                for counts, reason in self._analysis.next_profiles.items()
            ),
            columns=["profile", "reason", *(f"count_{label}" for label in players.strategy_labels)],
        )
