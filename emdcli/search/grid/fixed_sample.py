"""Measurement of a list of designs with a fixed sample count, on common random numbers."""

from emdcli.games.design_space import Recommendation, Theta
from emdcli.games.evaluation import DesignEvaluator, SamplingPlan
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import require_input
from emdcli.runtime.random_streams import RandomStream
from emdcli.search.history import MeasurementHistory, SimulationBudget
from emdcli.search.measurement_record import MeasurementRecord
from emdcli.search.selection import estimate_pessimistic_value, recommend_design


def measure_designs(
    evaluator: DesignEvaluator,
    designs: list[Theta],
    plan: SamplingPlan,
    trial: int,
    history: MeasurementHistory,
    budget: SimulationBudget,
    context: ExecutionContext,
) -> bool:
    """Add the unmeasured `designs` of `trial` to `history`; return False if `budget` is exhausted first."""
    stream, completed_count = (
        RandomStream(context.seed).create_substream(trial),
        len(history.list_trial_records(trial)),
    )
    # The measurement of a baseline has the other half of δ.
    delta_divisor = len(designs) * (1 + evaluator.constraints.needs_baseline)
    with context.create_progress_bar("measuring", len(designs), "design", completed_count) as bar:
        for step, theta in enumerate(designs[completed_count:], completed_count + 1):
            if not budget.try_charge(
                evaluator.cap_sample_count(theta, stream, plan.sample_count) * plan.profile_count, trial
            ):
                return False
            measurement = evaluator.measure_design(theta, stream, plan.sample_count, context, delta_divisor)

            history.add_record(
                MeasurementRecord(
                    trial=trial,
                    step=step,
                    theta=theta,
                    revenue=measurement.value,
                    sample_count=measurement.sample_count,
                    simulation_count=measurement.simulation_count,
                    pessimistic_value=estimate_pessimistic_value(evaluator, measurement.game),
                    constraints=evaluator.check_constraints(measurement),
                    exclusion=evaluator.describe_exclusion(theta),
                )
            )
            bar.update()
    return True


def recommend_for_trial(evaluator: DesignEvaluator, records: list[MeasurementRecord]) -> Recommendation:
    """Like `recommend_design`, but raise InputError if a limit left the trial without `records`."""
    require_input(records, "limits.simulations is too low for even one measurement in each trial")
    return recommend_design(evaluator, records)
