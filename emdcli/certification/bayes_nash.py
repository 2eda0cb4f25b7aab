"""The part of `certifier=pac` that verifies a numerical Bayes-Nash equilibrium on held-out values."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from emdcli.certification.fresh_measurements import extend_cap, measure_design
from emdcli.certification.results import EquilibriumSummary, PacCertificate
from emdcli.games.bayes_nash.bid_table import build_bid_table
from emdcli.games.bayes_nash.protocols import BayesNashGame
from emdcli.games.bayes_nash.solver import Solution
from emdcli.games.bayes_nash.verifier import UtilityLoss
from emdcli.games.design_space import Recommendation, Theta, select_best_recommendation
from emdcli.games.evaluation import DesignEvaluator
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError
from emdcli.runtime.random_streams import RandomStream
from emdcli.statistics.formatting import format_interval, format_number
from emdcli.statistics.intervals import Interval

LOSS_SAMPLE_COUNT = 8192
LOSS_SUBSTREAM = 1
TRIAL_RESULT_COLUMNS = ["revenue", "fresh_revenue", "fresh_low", "fresh_high", "feasibility"]
GAME_TABLES = ("profiles", "concepts", "edges", "mixed")
"""They describe a game of one profile, which they would call a proved equilibrium with regret 0."""


@dataclass(frozen=True)
class Verification:
    """The solution at one design, and each bidder's held-out utility loss; no losses if not converged."""

    solution: Solution
    losses: Sequence[UtilityLoss]
    sample_count: int

    def describe_failure(self) -> str | None:
        """Return why the selected strategies are not an equilibrium, or None if they are one."""
        for bidder, loss in enumerate(self.losses):
            if not loss.is_within_tolerance:
                return (
                    f"the utility loss of bidder {bidder} on held-out values is "
                    f"{format_interval(*loss.loss, 2)}, and its tolerance {format_number(loss.tolerance, 2)}"
                )
        return self.solution.describe_failure()

    def summarize_losses(self) -> dict[str, Any]:
        """Return `utility_loss` of `summary.json`: the maximum over the bidders, then each bidder's."""
        maximum = Interval(*np.max([loss.loss for loss in self.losses], axis=0).tolist())
        bidders = [
            {"bidder": bidder, **loss.loss.to_summary(), "max": loss.max_loss}
            | {"utility": loss.utility, "tolerance": loss.tolerance}
            for bidder, loss in enumerate(self.losses)
        ]
        return maximum.to_summary() | {"samples": self.sample_count, "bidders": bidders}


@dataclass(frozen=True, kw_only=True)
class BayesNashCertificate(PacCertificate):
    """A certificate whose objective is that of the first of `equilibria`."""

    equilibria: Sequence[tuple[Verification, Interval]]
    """Each verified equilibrium and its held-out objective, in the solver's order: the worst first."""
    baseline_verification: Verification | None

    def to_summary(self) -> dict[str, Any]:
        summary = super().to_summary()
        summary["utility_loss"] = self.equilibria[0][0].summarize_losses()
        summary["equilibria"] = [
            {
                "method": verification.solution.selected.method,
                "revenue": objective.to_summary(),
                "utility_loss": verification.summarize_losses(),
                "revenue_change": verification.solution.selected.revenue_change,
            }
            for verification, objective in self.equilibria
        ]
        if self.baseline_verification:
            summary["baseline"]["utility_loss"] = self.baseline_verification.summarize_losses()
        return summary


def certify_equilibria(
    measure_objectives: Callable[[Theta | None], PacCertificate],
    evaluator: DesignEvaluator,
    recommendations: list[Recommendation],
    baseline: Theta | None,
    stream: RandomStream,
    context: ExecutionContext,
) -> BayesNashCertificate:
    """Return the certificate of `measure_objectives(baseline)`, restricted to verified equilibria.

    A baseline or another trial's design that fails verification gets no objective, and a warning.

    Raises:
        EmdError: the chosen design fails verification, or a baseline that a constraint refers to does.
    """
    theta = select_best_recommendation(recommendations).theta
    chosen_evaluator = extend_cap(evaluator, [theta], context)[0]
    chosen = verify_design(chosen_evaluator, theta, stream)
    if failure := chosen.describe_failure():
        raise EmdError(f"no equilibrium can be reported at the chosen design θ = {list(theta)}: {failure}")
    warnings, baseline_verification = [], None
    if baseline is not None:
        # A baseline above the cap raises it for both designs, which changes the equilibrium at `theta` too.
        paired_evaluator = extend_cap(evaluator, [theta, baseline], context)[0]
        baseline_verification = verify_design(paired_evaluator, baseline, stream)
        paired = chosen if paired_evaluator is evaluator else verify_design(paired_evaluator, theta, stream)
        for design, verification in ((baseline, baseline_verification), (theta, paired)):
            if failure := verification.describe_failure():
                warnings = [f"The baseline and the gain are not reported: at θ = {list(design)}, {failure}."]
        if warnings and evaluator.constraints.needs_baseline:
            raise EmdError(f"a min_baseline_ratio constraint cannot be checked. {warnings[0]}")
        if warnings:
            baseline = baseline_verification = None
    certificate = measure_objectives(baseline)
    trials = certificate.tables["trials"].copy()
    for other in dict.fromkeys(row.theta for row in recommendations if row.theta != theta):
        verification = verify_design(extend_cap(evaluator, [other], context)[0], other, stream)
        if failure := verification.describe_failure():
            is_affected = np.array([row.theta == other for row in recommendations])
            trials.loc[is_affected, trials.columns.intersection(TRIAL_RESULT_COLUMNS)] = np.nan
            warnings.append(f"One trial's design is not reported: at θ = {list(other)}, {failure}.")
    equilibria = [
        (chosen, certificate.revenue),
        *_measure_other_equilibria(chosen_evaluator, chosen.solution, certificate, stream, context),
    ]
    tables = {name: table for name, table in certificate.tables.items() if name not in GAME_TABLES}
    tables |= {"trials": trials, "bid_functions": build_bid_table(chosen.solution)}
    certificate = replace(
        certificate,
        equilibrium=EquilibriumSummary("bayes_nash", "worst", "found"),
        tables=tables | {"equilibria": _build_equilibria_table(equilibria)},
        documents={},
        guarantees=[*certificate.guarantees, *_describe_verification(chosen)],
        warnings=[*certificate.warnings, *warnings, *_describe_unverified(chosen.solution, len(equilibria))],
    )
    return BayesNashCertificate(
        **vars(certificate), equilibria=equilibria, baseline_verification=baseline_verification
    )


def verify_design(evaluator: DesignEvaluator, theta: Theta, stream: RandomStream) -> Verification:
    """Solve `theta`, and measure the utility losses on a substream of `stream` if the solver converged."""
    game = cast(BayesNashGame, evaluator.game)
    solution, sample_count = (
        game.find_equilibria(theta),
        evaluator.cap_sample_count(theta, stream, LOSS_SAMPLE_COUNT),
    )
    if not solution.converged:
        return Verification(solution, [], 0)
    draws = stream.create_substream(LOSS_SUBSTREAM).take_slice(sample_count)
    losses = game.measure_utility_losses(theta, draws, evaluator.settings.delta)
    return Verification(solution, losses, sample_count)


def _measure_other_equilibria(
    evaluator: DesignEvaluator,
    solution: Solution,
    certificate: PacCertificate,
    stream: RandomStream,
    context: ExecutionContext,
) -> list[tuple[Verification, Interval]]:
    """Return each further candidate that passes verification, and its objective at a δ of its own."""
    equilibria, theta = [], certificate.theta
    for index in range(1, len(solution.candidates)):
        game = cast(BayesNashGame, evaluator.game).select_candidate(index)
        other_evaluator = evaluator.replace_game(game)
        verification = verify_design(other_evaluator, theta, stream)
        if verification.describe_failure() is None:
            subcontext = context.create_subcontext(f"equilibrium_{index}")
            measurement = measure_design(other_evaluator, theta, stream, certificate.sample_count, subcontext)
            equilibria.append((verification, measurement.value))
    return equilibria


def _build_equilibria_table(equilibria: Sequence[tuple[Verification, Interval]]) -> pd.DataFrame:
    rows = []
    for index, (verification, objective) in enumerate(equilibria):
        candidate, loss = verification.solution.selected, verification.summarize_losses()
        rows.append(
            {"equilibrium": index, "method": candidate.method}
            | {"revenue": objective.mean, "low": objective.low, "high": objective.high}
            | {
                "utility_loss": loss["mean"],
                "low_utility_loss": loss["low"],
                "high_utility_loss": loss["high"],
            }
            | {"revenue_change": candidate.revenue_change}
        )
    return pd.DataFrame(rows)


def _describe_verification(verification: Verification) -> list[str]:
    rule = verification.solution.game.rule
    if rule.truthful_mask.all() and rule.is_mask_proved:
        return ["Truthful bidding is dominant, so it is the equilibrium, and no solver is needed."]
    return [
        "These figures are for the computed bid functions: no interval or bound covers the solver's error, "
        "and a worse equilibrium may exist.",
        f"As an estimate only, on {verification.sample_count:,} held-out values and for the deviations "
        "tried: each bidder's utility loss is within its tolerance.",
    ]


def _describe_unverified(solution: Solution, verified_count: int) -> list[str]:
    """Shooting that falls back to another method is not a start, so its failure is not reported."""
    count = sum(candidate.method != "shooting" or candidate.converged for candidate in solution.candidates)
    if count == verified_count:
        return []
    return [
        f"{count - verified_count} of the solver's {count} distinct results at the chosen design did not "
        "converge or failed verification, and may be near another equilibrium."
    ]
