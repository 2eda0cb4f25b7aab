"""Choosing among measured designs when the objective may be discontinuous.

The equilibrium objective jumps where an equilibrium appears, and the best designs lie beside the jump. There,
a small sampling error in one gain changes the measured value by the whole jump. The lower confidence bound
covers every equilibrium that the samples cannot exclude, so it is high only on the safe side.

A design's *safe value* is that bound. Under `LOOSE_CONCEPTS` it is a pessimistic estimate instead.
"""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from emdcli.games.design_space import Recommendation, Theta
from emdcli.runtime.arrays import Floats
from emdcli.search.feasibility import (
    compute_feasibility_rank,
    group_by_design,
    require_admissible_record,
    select_eligible_records,
)
from emdcli.search.measurement_record import MeasurementRecord
lazy from emdcli.games.empirical import EmpiricalGame
lazy from emdcli.games.evaluation import DesignEvaluator

LOOSE_CONCEPTS = ("mixed", "alpharank")
"""Their intervals span every profile that may be played, so more samples do not bring them to the value."""
PERTURBATION_PAIRS = 2


def has_equilibrium_jumps(evaluator: DesignEvaluator) -> bool:
    """Whether the objective depends on estimated incentives. If not, its error is that of a sample mean."""
    return len(evaluator.profiles) > 1 and not evaluator.equilibrium.ignores_incentives


def estimate_pessimistic_value(evaluator: DesignEvaluator, game: EmpiricalGame) -> float | None:
    """Return the minimum objective over `game` and copies with every gain at an end of its interval.

    It is an estimate: only a few of the corners are solved. None unless the concept is in `LOOSE_CONCEPTS`.
    """
    if not has_equilibrium_jumps(evaluator) or evaluator.equilibrium.name not in LOOSE_CONCEPTS:
        return None
    mean, low, high = game.deviation_gains
    is_high = np.random.default_rng(0).random((PERTURBATION_PAIRS, len(mean))) < 0.5
    is_high[0] = True
    corners = np.where(np.vstack([is_high, ~is_high]), high, low)
    corners = np.unique(np.vstack([mean, np.where(np.isfinite(corners), corners, mean)]), axis=0)
    return min(evaluator.equilibrium.solve_game(_replace_gains(game, gains)).value.mean for gains in corners)


def _replace_gains(game: EmpiricalGame, gains: Floats) -> EmpiricalGame:
    """Return `game` with mean `gains` per edge, and the utilities that fit them by least squares."""
    profiles, shifts = game.profiles, gains - game.deviation_gains.mean
    entries = np.concatenate([profiles.edge_heads, profiles.edge_tails])
    totals = np.bincount(entries, np.concatenate([shifts, -shifts]), profiles.entry_count)
    # A player's payoff entries against fixed opponents form a complete graph of degree + 1 nodes.
    utilities = game.utilities.mean + totals / (np.bincount(entries, minlength=profiles.entry_count) + 1)
    return replace(
        game,
        deviation_gains=game.deviation_gains._replace(mean=gains),
        utilities=game.utilities._replace(mean=utilities),
    )


def get_safe_value(evaluator: DesignEvaluator, record: MeasurementRecord) -> float:
    """Return the lower bound of `record`, or its pessimistic estimate under `LOOSE_CONCEPTS`."""
    if evaluator.equilibrium.name not in LOOSE_CONCEPTS:
        return record.revenue.low
    # Records of format 1 have no pessimistic values.
    return record.revenue.mean if record.pessimistic_value is None else record.pessimistic_value


def recommend_safest(evaluator: DesignEvaluator, records: Sequence[MeasurementRecord]) -> Recommendation:
    """Recommend the eligible design whose `records` have the highest average safe value.

    Measured values break ties. The recommendation holds that average, and the design's last measured value.
    """

    def compute_score(group: list[MeasurementRecord]) -> tuple[float, float]:
        safe_value = fmean(get_safe_value(evaluator, record) for record in group)
        return safe_value, fmean(record.revenue.mean for record in group)

    safest = max(group_by_design(select_eligible_records(records)).values(), key=compute_score)
    last = safest[-1]
    safe_value, rank = compute_score(safest)[0], compute_feasibility_rank(safest)
    return Recommendation(last.trial, last.theta, last.revenue.mean, safe_value, rank)


def recommend_design(evaluator: DesignEvaluator, records: Sequence[MeasurementRecord]) -> Recommendation:
    """Recommend among one trial's `records`: by safe value if the objective jumps, else by measured value.

    Raises:
        EmdError: no record is admissible.
    """
    require_admissible_record(records)
    if has_equilibrium_jumps(evaluator):
        return recommend_safest(evaluator, records)
    best = max(select_eligible_records(records), key=lambda record: record.revenue.mean)
    return Recommendation(best.trial, best.theta, best.revenue.mean, None, compute_feasibility_rank([best]))


def select_candidates(
    evaluator: DesignEvaluator, records: Sequence[MeasurementRecord], max_count: int
) -> list[Theta]:
    """Return up to `max_count` designs from the better half of the eligible `records` by safe value.

    Their ranks grow geometrically: a search's best designs are near-duplicates, which pass or fail together.
    """
    ranked = sorted(
        select_eligible_records(records),
        key=lambda record: (-get_safe_value(evaluator, record), -record.revenue.mean),
    )
    max_count = min(max_count, len(ranked))
    ranks = np.geomspace(1, max(len(ranked) // 2, 1), max_count).astype(int) - 1
    return [ranked[rank].theta for rank in np.maximum(ranks, np.arange(max_count))]
