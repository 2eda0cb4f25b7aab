"""Held-out measurements whose intervals hold for the true game: uncapped values and no numerical error."""

from dataclasses import replace

import numpy as np

from emdcli.games.design_space import Theta
from emdcli.games.evaluation import DesignEvaluator, Measurement
from emdcli.games.paired_comparison import PairedComparison, measure_paired_designs
from emdcli.games.simulated_game import CappedGame, GameSpec, SimulationBias
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.random_streams import RandomStream
from emdcli.statistics.confidence_intervals import IntervalArray


def extend_cap(
    evaluator: DesignEvaluator, designs: list[Theta], context: ExecutionContext
) -> tuple[DesignEvaluator, ExecutionContext]:
    """Return an evaluator whose cap includes `designs`, and the checkpoint context for that cap."""
    game = evaluator.game.extend_cap(designs) if isinstance(evaluator.game, CappedGame) else evaluator.game
    if game is evaluator.game:
        return evaluator, context
    return evaluator.replace_game(game), context.create_subcontext("extended_cap")


def measure_design(
    evaluator: DesignEvaluator,
    theta: Theta,
    stream: RandomStream,
    sample_count: int,
    context: ExecutionContext,
    design_count: int = 1,
) -> Measurement:
    """Measure `theta` as `DesignEvaluator.measure_design` does, and widen its intervals by the bias."""
    evaluator, context = extend_cap(evaluator, [theta], context)
    return _widen_measurement(
        evaluator.measure_design(theta, stream, sample_count, context, design_count, keep_checkpoint=True),
        evaluator.spec,
    )


def compare_designs(
    evaluator: DesignEvaluator,
    theta: Theta,
    baseline: Theta,
    stream: RandomStream,
    sample_count: int,
    context: ExecutionContext,
) -> PairedComparison:
    """Measure two designs and the gain of `theta`; all intervals hold together with probability 1 − δ."""
    paired_evaluator, paired_context = extend_cap(evaluator, [theta, baseline], context)
    is_extended = paired_evaluator is not evaluator and theta != baseline
    if is_extended:
        # A higher cap widens every interval, so `theta` is also measured under its own, with half of δ.
        paired_evaluator = paired_evaluator.replace_game(paired_evaluator.game, evaluator.settings.delta / 2)
    result = measure_paired_designs(paired_evaluator, theta, baseline, stream, sample_count, paired_context)
    design = _widen_measurement(result.design, paired_evaluator.spec)
    simulation_count = result.simulation_count
    if is_extended:
        design = measure_design(evaluator, theta, stream, sample_count, context, design_count=2)
        simulation_count += design.simulation_count
    gain = result.gain if theta == baseline else paired_evaluator.spec.bias.widen_gain(result.gain)
    baseline_result = _widen_measurement(result.baseline, paired_evaluator.spec)
    return replace(
        result, design=design, baseline=baseline_result, gain=gain, simulation_count=simulation_count
    )


def _widen_measurement(result: Measurement, spec: GameSpec) -> Measurement:
    bias = spec.bias
    if bias == SimulationBias():
        return result
    objective_bias = spec.objective_range, bias.approximation_error, bias.objective_excess
    game = replace(
        result.game,
        objective=result.game.objective.widen_intervals(*objective_bias),
        utilities=result.game.utilities.widen_intervals(
            spec.utility_range, bias.utility_error, bias.utility_excess
        ),
    )
    value = (
        IntervalArray(*np.array(result.value)[:, None]).widen_intervals(*objective_bias).select_intervals(0)
    )
    return replace(result, game=game, outcome=replace(result.outcome, value=value))
