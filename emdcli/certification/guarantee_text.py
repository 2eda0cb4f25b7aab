"""The guarantees and warnings of a `PacCertificate`, as sentences."""

import math

import numpy as np

from emdcli.games.equilibria.nash import PureNash
from emdcli.games.evaluation import DesignEvaluator, Measurement
from emdcli.games.paired_comparison import PairedComparison
from emdcli.statistics.formatting import (
    describe_interval,
    format_exact,
    format_probability,
)
from emdcli.statistics.intervals import Interval

MAX_NAMED_PROFILES = 3
OMITTED_GAME_FILE = "The game is too large to write out as game.nfg."


def describe_guarantees(
    evaluator: DesignEvaluator, chosen: Measurement, comparison: PairedComparison | None
) -> list[str]:
    """Return what the held-out measurement `chosen`, and any baseline `comparison`, prove."""
    concept, has_deviations = evaluator.equilibrium, evaluator.profiles.edge_count > 0
    setting = concept.qualifier if chosen.outcome.status != "none" else "at every profile"
    quantity = f"expected {evaluator.spec.objective}" + (f" {setting}" if has_deviations else "")
    claim = f"{quantity} {_describe_range(chosen.value)}"
    if comparison:
        claim += f", and the gain over the baseline {_describe_range(comparison.gain)}"
    basis = f"on {chosen.sample_count:,} draws that the search did not see"
    if evaluator.spec.estimate_only:  # Such a domain may have no held-out data.
        return [f"As an estimate only: {claim}."]
    if not evaluator.is_guaranteed:
        return [f"As an estimate only, {basis}: {claim}."]
    sentences = [
        f"With probability at least {format_probability(delta=evaluator.settings.delta)}, {basis}: {claim}."
    ]
    if math.isinf(chosen.value.high):
        sentences.append(
            f"The {evaluator.spec.objective} has no upper bound, because rare values may be arbitrarily high."
        )
    if has_deviations and not evaluator.has_guaranteed_incentives:
        sentences.append(
            "The utilities have no declared range, so all that rests on incentives is an estimate."
        )
    elif has_deviations:
        sentences.append(f"Within that same probability, {_describe_pure_equilibria(evaluator, chosen)}.")
    if has_deviations and concept.ignores_incentives:
        sentences.append(
            f"equilibrium={concept.name} counts every profile, even those that players would leave."
        )
    return sentences


def _describe_pure_equilibria(evaluator: DesignEvaluator, chosen: Measurement) -> str:
    nash = PureNash.from_concept(evaluator.equilibrium)
    _, possible, certain = nash.find_members(chosen.game)
    noun = "pure equilibrium" + (f" (to within {format_exact(nash.tolerance)})" if nash.tolerance else "")
    proved, undecided_count = np.flatnonzero(certain), int(np.count_nonzero(possible & ~certain))
    names = " and ".join(
        f"'{evaluator.profiles.get_profile_name(profile)}'" for profile in proved[:MAX_NAMED_PROFILES]
    )
    if not possible.any():
        return f"the game has no {noun}"
    if len(proved) == 1 and not undecided_count:
        return f"{names} is the only {noun}"
    if not len(proved):
        return f"no profile is sure to be a {noun}, and up to {undecided_count:,} may be"
    if len(proved) > MAX_NAMED_PROFILES:
        names = f"{len(proved):,} profiles"
    subject = names if len(proved) == 1 else f"each of {names}"
    return f"{subject} is a {noun}, and " + (
        f"up to {undecided_count:,} more may be" if undecided_count else "no other is"
    )


def describe_warnings(
    evaluator: DesignEvaluator, chosen: Measurement, comparison: PairedComparison | None
) -> list[str]:
    """Return a sentence for a missing guarantee, a better baseline, and each unestablished equilibrium."""
    sentences, objective = [], evaluator.spec.objective
    if not evaluator.is_guaranteed:
        cause = (
            "the data cannot support one, for the reason given below"
            if evaluator.spec.estimate_only
            else ("the domain does not declare both ranges, or a noise scale")
        )
        if names := [metric.name for metric in evaluator.spec.metrics if metric.bounds is None]:
            cause = f"the domain declares no range for {' or '.join(names)}"
        sentences.append(f"These figures are estimates and carry no guarantee: {cause}.")
    if comparison and comparison.gain.high < 0:
        sentences.append(f"The baseline gives more {objective} than the chosen design.")
    for label, result in [
        ("chosen design", chosen),
        *([("baseline", comparison.baseline)] if comparison else []),
    ]:
        if result.outcome.status == "none":
            sentences.append(
                f"At the {label} the game has no {evaluator.equilibrium.noun}. The {objective} shown is that "
                "of its worst profile; equilibrium=cce always has an answer."
            )
        elif result.outcome.status == "undecided":
            sentences.append(
                f"At the {label} no {evaluator.equilibrium.noun} is established (undecided), so its interval "
                "spans every candidate and holds only if there is one."
            )
        if not result.outcome.is_complete:
            sentences.append(
                f"At the {label} the list of mixed equilibria may be incomplete, so the {objective} shown is "
                f"an estimate of the {evaluator.equilibrium.case} case. The interval covers any missed one."
            )
    return sentences


def _describe_range(interval: Interval) -> str:
    return describe_interval(interval.low, interval.high)
