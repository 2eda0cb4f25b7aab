"""The search's measurement of the baseline, which turns a ratio constraint into a threshold."""

from dataclasses import replace

from emdcli.games.constraints import SAMPLE_FACTOR
from emdcli.games.design_space import Theta
from emdcli.games.evaluation import DesignEvaluator
from emdcli.games.simulated_game import CappedGame
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError
from emdcli.runtime.random_streams import RandomStream
from emdcli.statistics.intervals import Interval

LOG_NAME = "baseline"
STREAM_PATH = (4, 0)
"""Distinct from every path on which a search measures its designs."""
MAX_LIMIT_FRACTION = 0.1
"""The largest fraction of `limits.simulations` that the baseline takes."""


def count_baseline_samples(evaluator: DesignEvaluator, simulation_limit: int | None) -> int:
    """Return the draws that `measure_baseline` should take; 0 if no constraint is relative."""
    constraints = evaluator.constraints
    if not constraints.needs_baseline or constraints.baseline is None:
        return 0
    # Its error enters every design's slack, so it gets as many draws as the certifier's default.
    sample_count = SAMPLE_FACTOR * evaluator.count_default_held_out_samples()
    if simulation_limit:
        affordable_count = int(MAX_LIMIT_FRACTION * simulation_limit) // len(evaluator.profiles)
        sample_count = max(1, min(sample_count, affordable_count))
    return evaluator.cap_sample_count(constraints.baseline, RandomStream(0), sample_count)


def measure_baseline(
    evaluator: DesignEvaluator, sample_count: int, context: ExecutionContext
) -> tuple[DesignEvaluator, int]:
    """Return `evaluator` with the baseline's values, and the simulation count of their measurement.

    The values are from training draws, and fail with probability δ/2. All trials share them, and an
    extended run keeps them.
    """
    constraints, game = evaluator.constraints, evaluator.game
    if not constraints.needs_baseline or constraints.baseline is None:
        return evaluator, 0
    if records := context.store.read_records(LOG_NAME):
        record = records[0]
    else:
        if isinstance(game, CappedGame):
            game = game.extend_cap([constraints.baseline])
        baseline_evaluator = evaluator.replace_game(game)
        measurement = baseline_evaluator.measure_design(
            constraints.baseline, RandomStream(context.seed, STREAM_PATH), sample_count, context, 2
        )
        if exclusion := baseline_evaluator.describe_exclusion(constraints.baseline):
            raise EmdError(f"a min_baseline_ratio constraint cannot refer to baseline.theta: {exclusion}")
        values = constraints.bind_baseline(evaluator.equilibrium, measurement.metric_games).baseline_values
        record = {
            "values": {name: list(value) for name, value in values.items()},
            "simulations": measurement.simulation_count,
        }
        context.store.append_record(LOG_NAME, record)
    values = {name: Interval(*value) for name, value in record["values"].items()}
    constraints = replace(constraints, baseline_values=values)
    bound_evaluator = DesignEvaluator(evaluator.game, evaluator.settings, evaluator.equilibrium, constraints)
    return bound_evaluator, record["simulations"]


def find_initial_design(evaluator: DesignEvaluator) -> Theta | None:
    """Return the baseline of a ratio constraint as a trial's first design, unless it is out of range.

    It satisfies any ratio of at most 1 on a non-negative metric, so the search starts from a feasible design.
    """
    baseline = evaluator.constraints.baseline
    if not evaluator.constraints.needs_baseline or baseline is None:
        return None
    is_in_range = all(
        parameter.kind == "categorical" or parameter.low <= float(value) <= parameter.high
        for parameter, value in zip(evaluator.spec.space.parameters, baseline, strict=True)
    )
    return baseline if is_in_range else None
