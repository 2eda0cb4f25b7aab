"""The chosen design, the baseline and the gain under each solution concept that is cheap to solve."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from emdcli.games.equilibria.alpharank import AlphaRank
from emdcli.games.equilibria.base import EquilibriumResult, SolutionConcept
from emdcli.games.equilibria.correlated import CoarseCorrelatedEquilibrium, CorrelatedEquilibrium
from emdcli.games.equilibria.mixed import MixedNash
from emdcli.games.equilibria.nash import PureNash
from emdcli.games.equilibria.scc import SccConcept
from emdcli.games.equilibria.sink import SinkEquilibrium
from emdcli.games.evaluation import DesignEvaluator, Measurement
from emdcli.games.paired_comparison import PairedComparison
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.statistics.confidence_intervals import IntervalArray
from emdcli.statistics.intervals import Interval

CONCEPTS = (
    SccConcept,
    SinkEquilibrium,
    PureNash,
    MixedNash,
    CoarseCorrelatedEquilibrium,
    CorrelatedEquilibrium,
    AlphaRank,
)
MIN_WEIGHT = 1e-9
MAX_LISTED_PROFILES = 1_000
MAX_DESCRIBED_PROFILES = 4


def build_concept_tables(
    evaluator: DesignEvaluator, chosen: Measurement, comparison: PairedComparison | None
) -> dict[str, pd.DataFrame]:
    """Return `concepts`, the selected one first, and `concept_equilibria`, which attain their values."""
    selected, profiles = evaluator.equilibrium, evaluator.profiles
    others = (concept.from_concept(selected) for concept in CONCEPTS if concept is not type(selected))
    measurements = {"chosen": chosen} | ({"baseline": comparison.baseline} if comparison else {})
    concept_rows, equilibrium_rows = [], []
    for concept in [selected, *(other for other in others if should_solve(other, selected, profiles))]:
        is_solved = concept is selected or not profiles.edge_count
        outcomes = {
            design: result.outcome if is_solved else concept.solve_game(result.game)
            for design, result in measurements.items()
        }
        outcome = outcomes["chosen"]
        row = {"concept": concept.name, **build_revenue_columns(outcome.value), "status": outcome.status}
        if comparison:
            baseline, gain = outcomes["baseline"], comparison.gain
            if not is_solved:
                gain = comparison.compute_concept_gain(concept, outcome.value, baseline.value)
                gain = evaluator.spec.bias.widen_gain(gain)
            row |= build_interval_columns("baseline", baseline.value) | {"baseline_status": baseline.status}
            row |= build_interval_columns("gain", gain)
        row["complete"] = all(result.is_complete for result in outcomes.values())
        row |= {
            "equilibrium": _describe_equilibrium(profiles, outcome),
            "ranges_over": concept.equilibrium_set,
        }
        concept_rows.append(row)
        equilibrium_rows += [
            {"concept": concept.name, "design": design, "profile": profiles.get_profile_name(profile)}
            | {"weight": result.weights[profile]}
            | build_revenue_columns(measurements[design].game.objective.select_intervals(profile))
            for design, result in outcomes.items()
            for profile in _rank_support(result)[:MAX_LISTED_PROFILES]
        ]
    tables = {"concepts": pd.DataFrame(concept_rows)}
    return tables | {"concept_equilibria": pd.DataFrame(equilibrium_rows)} if profiles.edge_count else tables


def should_solve(concept: SolutionConcept, selected: SolutionConcept, profiles: RoleProfileIndex) -> bool:
    """Return whether `concept` is the selected one, or is cheap at the size of `profiles`."""
    return concept == selected or concept.compute_problem_size(profiles) <= concept.max_report_size


def build_revenue_columns(interval: Interval | IntervalArray) -> dict[str, Any]:
    return dict(zip(("revenue", "low", "high"), interval, strict=True))


def build_interval_columns(name: str, interval: Interval | IntervalArray) -> dict[str, Any]:
    return dict(zip((name, f"low_{name}", f"high_{name}"), interval, strict=True))


def _rank_support(outcome: EquilibriumResult) -> list[int]:
    """Return the profiles of positive weight, in descending order of weight."""
    support = np.flatnonzero(outcome.weights > MIN_WEIGHT)
    return list(support[np.argsort(-outcome.weights[support], kind="stable")])


def _describe_equilibrium(profiles: RoleProfileIndex, outcome: EquilibriumResult) -> str:
    """Return each role's mixture, or else the most probable profiles."""
    if outcome.status == "none":
        return "none exists"
    players = profiles.structure
    if outcome.mixture is not None:
        return "; ".join(
            f"{role.name}: " + _format_distribution(zip(role.strategies, mixture, strict=True))
            for role, mixture in zip(
                players.roles, np.split(outcome.mixture, players.strategy_offsets[1:]), strict=True
            )
        )
    support = _rank_support(outcome)
    text = _format_distribution(
        (f"({_abbreviate_profile(profiles, profile)})", outcome.weights[profile])
        for profile in support[:MAX_DESCRIBED_PROFILES]
    )
    remaining_count = len(support) - MAX_DESCRIBED_PROFILES
    return f"{text}, and {remaining_count:,} more" if remaining_count > 0 else text


def _abbreviate_profile(profiles: RoleProfileIndex, profile: int) -> str:
    """Return the profile as `3×low high | 2×wait`, with `|` between roles."""
    players, row = profiles.structure, profiles.rows[profile]
    if players.has_player_columns:
        return profiles.get_profile_name(profile)
    return " | ".join(
        " ".join(
            name if count == 1 else f"{count}×{name}"
            for name, count in zip(role.strategies, row[indices], strict=True)
            if count
        )
        for role, indices in zip(players.roles, players.strategy_slices, strict=True)
    )


def _format_distribution(pairs: Iterable[tuple[str, float]]) -> str:
    support = [(name, weight) for name, weight in pairs if weight > MIN_WEIGHT]
    if len(support) == 1:
        return support[0][0]
    return ", ".join(f"{100 * weight:.3g}% {name}" for name, weight in support)
