"""The guarantee of an exhaustive search in which some designs may be infeasible or inadmissible."""

from dataclasses import replace

from emdcli.games.constraints import classify_feasibility
from emdcli.games.evaluation import DesignEvaluator
from emdcli.search.measurement_record import MeasurementRecord
from emdcli.search.results import SearchResult
from emdcli.statistics.formatting import format_probability, format_upper_bound


def add_constrained_guarantee(
    result: SearchResult,
    evaluator: DesignEvaluator,
    design_count: int,
    remaining: list[list[MeasurementRecord]],
) -> SearchResult:
    """Add a bound on the shortfall from the best feasible design, or the proof that there is none.

    `remaining` has each trial's designs that were not eliminated. The bound covers every design that is not
    proved infeasible, since it may be the best.
    """
    shortfalls, statuses = [], set()
    for recommendation, records in zip(result.recommendations, remaining, strict=True):
        chosen = next(record for record in records if record.theta == recommendation.theta)
        statuses.add(classify_feasibility(chosen.constraints.values()))
        upper_bounds = [
            record.revenue.high
            for record in records
            if record.exclusion is None and classify_feasibility(record.constraints.values()) != "infeasible"
        ]
        if upper_bounds:
            shortfalls.append(max(max(upper_bounds) - chosen.revenue.low, 0.0))
    subject = "For the search" if len(remaining) == 1 else "For each trial of the search on its own"
    preamble = f"{subject}, with probability at least {format_probability(delta=evaluator.settings.delta)}"
    has_exclusions = "admissible" in result.tables["measurements"]
    designs = f"{design_count:,} designs" + ", apart from those excluded" * has_exclusions
    if not shortfalls:
        sentence = f"{preamble}: the constraints are infeasible at all {designs}."
        return replace(result, is_grid_infeasible=True, guarantees=[sentence])
    shortfall = max(shortfalls) + 2 * evaluator.spec.bias.approximation_error
    bound = format_upper_bound(shortfall, 3)
    if not evaluator.constraints:
        claim = f"its choice is within {bound} of the best of {designs}"
    elif statuses == {"feasible"}:
        claim = f"its choice is feasible, and within {bound} of the best feasible one of {designs}"
    else:
        claim = f"no feasible one of {designs} is more than {bound} better than its choice"
    return replace(result, shortfall_bound=shortfall, guarantees=[f"{preamble}: {claim}."])
