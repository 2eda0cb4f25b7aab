"""Which measurements a search may recommend.

An *inadmissible* measurement has no usable value; see `RestrictedGame`. No model is fitted to it, and it is
never recommended. A measurement that violates a constraint is admissible: models learn from it, but it is
recommended only if none is nearer to feasible.
"""

from collections.abc import Sequence
from statistics import fmean

from emdcli.games.design_space import Theta
from emdcli.runtime.errors import EmdError
from emdcli.search.measurement_record import MeasurementRecord

VIOLATION_RANK = -3.0


def compute_feasibility_rank(records: Sequence[MeasurementRecord]) -> float:
    """Rank one design by the average slacks of its `records`; higher is better, and 0 is the maximum.

    The rank is 0 if the slacks' lower bounds are all non-negative, −1 if the points halfway to their
    estimates are, and −2 if the estimates are. Otherwise it is −3 minus the largest relative violation.
    The margin of a lower bound lets the certifier confirm a design that was selected for lying on a limit.
    """
    rank = 0.0
    for key, check in records[0].constraints.items():
        slacks = [record.constraints[key].slack for record in records]
        mean, low = fmean(slack.mean for slack in slacks), fmean(slack.low for slack in slacks)
        if mean < 0:
            rank = min(rank, VIOLATION_RANK + mean / (abs(check.threshold.mean) or 1.0))
        elif low < 0:
            rank = min(rank, -1.0 if mean + low >= 0 else -2.0)
    return rank


def select_eligible_records(records: Sequence[MeasurementRecord]) -> list[MeasurementRecord]:
    """Return the admissible `records` of the designs that have the highest feasibility rank, in order."""
    admissible = [record for record in records if record.exclusion is None]
    if not admissible or not admissible[0].constraints:
        return admissible
    ranks = {theta: compute_feasibility_rank(group) for theta, group in group_by_design(admissible).items()}
    best_rank = max(ranks.values())
    return [record for record in admissible if ranks[record.theta] == best_rank]


def group_by_design(records: Sequence[MeasurementRecord]) -> dict[Theta, list[MeasurementRecord]]:
    """Return `records` by design, in order of first measurement."""
    groups: dict[Theta, list[MeasurementRecord]] = {}
    for record in records:
        groups.setdefault(record.theta, []).append(record)
    return groups


def require_admissible_record(records: Sequence[MeasurementRecord]) -> None:
    """Raise EmdError, with the first exclusion's reason, if none of a trial's `records` is admissible."""
    if all(record.exclusion is not None for record in records):
        raise EmdError(
            f"no measured design can be recommended: at θ = {list(records[0].theta)}, {records[0].exclusion}"
        )


def describe_exclusions(records: Sequence[MeasurementRecord]) -> list[str]:
    """Return a warning if any of `records` is inadmissible."""
    excluded = {record.theta: record.exclusion for record in records if record.exclusion is not None}
    if not excluded:
        return []
    theta, reason = next(iter(excluded.items()))
    return [
        f"The search excluded {len(excluded):,} of {len(group_by_design(records)):,} measured designs. "
        f"For example, at θ = {list(theta)}, {reason}."
    ]
