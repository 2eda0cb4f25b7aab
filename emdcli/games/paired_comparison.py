"""Paired comparison of designs on common random numbers.

One profile of one design is the *anchor*. Subtracting a constant from every objective subtracts it from the
value under every solution concept, so solving a game whose objectives are the paired differences from the
anchor bounds its value minus the anchor's mean. The anchor must be chosen independently of those draws.
"""

from dataclasses import dataclass, replace

import numpy as np

from emdcli.games.design_space import Theta
from emdcli.games.empirical import EmpiricalGame
from emdcli.games.equilibria.base import SolutionConcept
from emdcli.games.evaluation import DesignEvaluator, Measurement
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.random_streams import RandomStream, StreamSlice
from emdcli.statistics.confidence_intervals import IntervalArray
from emdcli.statistics.intervals import Interval
from emdcli.statistics.moments import Moments

PILOT_FRACTION = 0.05


@dataclass(frozen=True)
class PairedComparison:
    """Two measurements, and the interval for the value of `design` minus that of `baseline`."""

    design: Measurement
    baseline: Measurement
    gain: Interval
    simulation_count: int
    relative_games: tuple[EmpiricalGame, EmpiricalGame] | None = None
    """The two games with objectives relative to the anchor; None if the designs are equal."""

    def compute_concept_gain(
        self, concept: SolutionConcept, design: Interval, baseline: Interval
    ) -> Interval:
        """Return the gain under `concept`, under which the two games have the values `design` and `baseline`.

        It rests on the same confidence bounds as `gain`, and so holds simultaneously with it.
        """
        if self.relative_games is None:
            return self.gain
        return _compute_gain(concept, design, baseline, self.relative_games)


def _compute_gain(
    concept: SolutionConcept, design: Interval, baseline: Interval, relative_games: tuple[EmpiricalGame, ...]
) -> Interval:
    design_relative, baseline_relative = (concept.solve_game(game).value for game in relative_games)
    return Interval(
        design.mean - baseline.mean,
        max(design_relative.low - baseline_relative.high, design.low - baseline.high),
        min(design_relative.high - baseline_relative.low, design.high - baseline.low),
    )


def build_relative_game(
    evaluator: DesignEvaluator,
    game: EmpiricalGame,
    differences: Moments,
    anchor: Interval,
    anchor_profile: int | None,
    delta: float,
    horizon: int,
) -> EmpiricalGame:
    """Return `game` with intervals for each objective minus the anchor's mean.

    Args:
        differences: the moments of each profile's objective minus the anchor's, (profiles,).
        anchor: the interval of the anchor's mean.
        anchor_profile: the anchor's index if it is a profile of `game`, else None.
        delta: the total failure probability of the intervals of `differences`.
        horizon: see `compute_betting_margin`.
    """
    scale, objectives = evaluator.objective_scale.derive_difference(), game.objective
    paired = scale.compute_intervals(
        differences, evaluator.settings.bound, delta / len(game.profiles), horizon
    )
    is_paired = differences.sample_counts > 0
    low = np.maximum(objectives.low - anchor.high, np.where(is_paired, paired.low, -np.inf))
    high = np.minimum(objectives.high - anchor.low, np.where(is_paired, paired.high, np.inf))
    if anchor_profile is not None:
        low[anchor_profile] = high[anchor_profile] = 0
    objective = IntervalArray(np.clip(objectives.mean - anchor.mean, low, high), low, high)
    return replace(game, objective=objective)


def count_pilot_samples(sample_count: int) -> int:
    """Return the number of draws that `measure_paired_designs` uses to choose its anchor."""
    return max(1, int(PILOT_FRACTION * sample_count))


def measure_paired_designs(
    evaluator: DesignEvaluator,
    theta: Theta,
    baseline: Theta,
    stream: RandomStream,
    sample_count: int,
    context: ExecutionContext,
) -> PairedComparison:
    """Measure `theta`, `baseline` and the gain; all intervals hold simultaneously with probability 1 - δ."""
    sampler, profile_count = evaluator.sampler, len(evaluator.profiles)
    if theta == baseline:
        measurement = evaluator.measure_design(theta, stream, sample_count, context, keep_checkpoint=True)
        return PairedComparison(
            measurement, measurement, Interval(0.0, 0.0, 0.0), measurement.simulation_count
        )
    sample_count = min(
        evaluator.cap_sample_count(design, stream, sample_count) for design in (theta, baseline)
    )
    anchor, pilot_cost = 0, 0
    if profile_count > 1:
        training = replace(stream, held_out=False)
        pilot = evaluator.measure_design(
            baseline, training, count_pilot_samples(sample_count), context, keep_checkpoint=True
        )
        anchor, pilot_cost = int(pilot.outcome.weights.argmax()), pilot.simulation_count

    def sample_both_designs(draws: StreamSlice) -> Moments:
        design_values = sampler.sample_quantities(theta, draws)
        baseline_values = sampler.sample_quantities(baseline, draws)
        anchor_samples, parts = baseline_values[anchor].copy(), []
        for values in (design_values, baseline_values):
            differences = Moments.from_samples(values[:profile_count] - anchor_samples)
            parts += [sampler.compute_moments(values), differences]
        return Moments.concatenate_moments(parts)

    moments = sampler.accumulate_moments(
        (theta, baseline), sample_both_designs, stream, sample_count, context, keep_checkpoint=True
    )
    offsets = np.cumsum([0, sampler.quantity_count, profile_count, sampler.quantity_count, profile_count])
    design_moments, design_differences, baseline_moments, baseline_differences = (
        moments.select_moments(slice(*offsets[i : i + 2])) for i in range(4)
    )
    delta = evaluator.settings.delta / 4
    design_result, baseline_result = (
        evaluator.summarize_moments(theta, design_moments, delta, sample_count),
        evaluator.summarize_moments(baseline, baseline_moments, delta, sample_count),
    )
    anchor_value = baseline_result.game.objective.select_intervals(anchor)
    design_relative = build_relative_game(
        evaluator, design_result.game, design_differences, anchor_value, None, delta, sample_count
    )
    baseline_relative = build_relative_game(
        evaluator, baseline_result.game, baseline_differences, anchor_value, anchor, delta, sample_count
    )
    relative_games = design_relative, baseline_relative
    gain = _compute_gain(evaluator.equilibrium, design_result.value, baseline_result.value, relative_games)
    simulation_count = pilot_cost + design_result.simulation_count + baseline_result.simulation_count
    return PairedComparison(design_result, baseline_result, gain, simulation_count, relative_games)
