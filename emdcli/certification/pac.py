"""`certifier=pac`: confidence intervals for the chosen design, from samples that no search has used."""

from dataclasses import dataclass, replace
from functools import partial

from emdcli.certification.feasibility import FeasibilityCertificate
from emdcli.certification.fresh_measurements import compare_designs, measure_design
from emdcli.certification.guarantee_text import OMITTED_GAME_FILE, describe_guarantees, describe_warnings
from emdcli.certification.results import BaselineComparison, EquilibriumSummary, PacCertificate
from emdcli.games.bayes_nash.protocols import BayesNashGame
from emdcli.games.constraints import SAMPLE_FACTOR
from emdcli.games.design_space import Recommendation, Theta, select_best_recommendation
from emdcli.games.evaluation import DesignEvaluator
from emdcli.games.files.nfg_writer import can_format_nfg, format_nfg
from emdcli.games.paired_comparison import count_pilot_samples
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import require_at_least
from emdcli.runtime.random_streams import RandomStream
lazy from emdcli.certification.bayes_nash import certify_equilibria
lazy from emdcli.certification.game_tables import build_game_tables, build_trials_table


@dataclass(kw_only=True)
class PacCertifier:
    """Implements `DesignCertifier`, with `samples` held-out samples per profile from the stream of `seed`."""

    samples: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.samples is not None:
            require_at_least("certifier.samples", self.samples, 1)
        require_at_least("certifier.seed", self.seed, 0)

    def count_certifier_samples(self, evaluator: DesignEvaluator, design_count: int) -> int:
        """Return the maximum held-out sample count per design; raise `InputError` if it is infeasible."""
        available_counts = evaluator.list_sample_counts(held_out=True)
        if available_counts is not None:
            sample_count = min(self.samples or max(available_counts), max(available_counts))
        else:
            factor = SAMPLE_FACTOR if evaluator.constraints else 1
            sample_count = self.samples or factor * evaluator.count_default_held_out_samples()
        evaluator.check_simulation_limit(design_count, sample_count, "lower certifier.samples")
        return sample_count

    def count_simulations(self, evaluator: DesignEvaluator, trial_count: int, has_baseline: bool) -> int:
        sample_count = self.count_certifier_samples(evaluator, trial_count + has_baseline)
        return (
            trial_count * sample_count + has_baseline * (sample_count + count_pilot_samples(sample_count))
        ) * len(evaluator.profiles)

    def limit_simulations(
        self, simulation_count: int, evaluator: DesignEvaluator, trial_count: int, has_baseline: bool
    ) -> PacCertifier:
        cost = self.count_simulations(evaluator, trial_count, has_baseline)
        if self.samples is not None or cost <= simulation_count:
            return self
        return replace(
            self, samples=max(1, self.count_certifier_samples(evaluator, 1) * simulation_count // cost)
        )

    def certify_designs(
        self,
        evaluator: DesignEvaluator,
        recommendations: list[Recommendation],
        baseline: Theta | None,
        context: ExecutionContext,
    ) -> PacCertificate:
        measure_objectives = partial(self._measure_objectives, evaluator, recommendations, context)
        if not isinstance(evaluator.game, BayesNashGame):
            return measure_objectives(baseline)
        stream = RandomStream(self.seed, held_out=True)
        return certify_equilibria(measure_objectives, evaluator, recommendations, baseline, stream, context)

    def _measure_objectives(
        self,
        evaluator: DesignEvaluator,
        recommendations: list[Recommendation],
        context: ExecutionContext,
        baseline: Theta | None,
    ) -> PacCertificate:
        # Selecting by the held-out estimates would bias the reported one upward.
        theta = select_best_recommendation(recommendations).theta
        other_designs = list(
            dict.fromkeys(
                recommendation.theta for recommendation in recommendations if recommendation.theta != theta
            )
        )
        stream = RandomStream(self.seed, held_out=True)
        sample_count = self.count_certifier_samples(evaluator, 1 + len(other_designs))
        comparison = None
        if baseline is None:
            chosen = measure_design(evaluator, theta, stream, sample_count, context)
        else:
            comparison = compare_designs(evaluator, theta, baseline, stream, sample_count, context)
            chosen = comparison.design
        held_out_intervals, simulation_count = {theta: chosen.value}, (comparison or chosen).simulation_count
        baseline_measurement = comparison.baseline if comparison else None
        feasibility = FeasibilityCertificate.from_measurements(evaluator, chosen, baseline_measurement)
        statuses = {theta: feasibility.status}
        # A ratio also rests on the baseline's intervals, which have less than half of δ.
        delta_divisor = 1 + evaluator.constraints.needs_baseline
        with context.create_progress_bar("certifying trials", len(other_designs), "design") as progress_bar:
            for other in other_designs:
                result = measure_design(evaluator, other, stream, sample_count, context, delta_divisor)
                statuses[other] = FeasibilityCertificate.from_measurements(
                    evaluator, result, baseline_measurement
                ).status
                held_out_intervals[other] = result.value
                simulation_count = simulation_count + result.simulation_count
                progress_bar.update()
        guarantees = [
            *describe_guarantees(evaluator, chosen, comparison),
            *feasibility.describe_guarantees(evaluator),
            *evaluator.spec.caveats,
        ]
        trials = build_trials_table(recommendations, held_out_intervals)
        if evaluator.constraints:
            trials["feasibility"] = [statuses[recommendation.theta] for recommendation in recommendations]
        documents = {}
        if can_format_nfg(evaluator.profiles):
            documents["game.nfg"] = format_nfg(chosen.game, "The empirical game at the chosen design")
        else:
            guarantees.append(OMITTED_GAME_FILE)
        concept = evaluator.equilibrium
        return PacCertificate(
            theta=chosen.theta,
            revenue=chosen.value,
            objective=evaluator.spec.objective,
            equilibrium=EquilibriumSummary(concept.name, concept.case, chosen.outcome.status),
            is_guaranteed=evaluator.is_guaranteed,
            delta=evaluator.settings.delta,
            sample_count=chosen.sample_count,
            simulation_count=simulation_count,
            baseline=BaselineComparison(comparison.baseline.theta, comparison.baseline.value, comparison.gain)
            if comparison
            else None,
            feasibility=feasibility,
            tables={
                "trials": trials,
                **build_game_tables(evaluator, chosen, comparison),
            },
            documents=documents,
            guarantees=guarantees,
            warnings=[*feasibility.describe_warnings(), *describe_warnings(evaluator, chosen, comparison)],
        )
