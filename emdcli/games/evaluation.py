"""Evaluation of one design: Algorithm 2 of Areyan Viqueira et al. 2019."""

from dataclasses import dataclass, field, replace

from emdcli.games.constraints import ConstraintCheck, ConstraintSet, MetricGames
from emdcli.games.design_space import Theta
from emdcli.games.empirical import EmpiricalGame
from emdcli.games.equilibria.base import EquilibriumResult, SolutionConcept
from emdcli.games.sampler import GameSampler
from emdcli.games.simulated_game import Metric, OptionalMetricsGame, RestrictedGame, SimulatedGame
from emdcli.games.ties import restore_ties
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import (
    require_at_least,
    require_choice,
    require_input,
    require_positive,
    require_probability,
)
from emdcli.runtime.random_streams import RandomStream, StreamSlice
from emdcli.statistics.concentration import compute_hoeffding_radius, compute_hoeffding_sample_count
from emdcli.statistics.confidence_intervals import BOUNDS, TailAssumption
from emdcli.statistics.intervals import Interval
from emdcli.statistics.moments import Moments

MAX_SIMULATIONS = 10**11
MIN_EPSILON = 1e-9
METRIC_HORIZON_FACTOR = 1000
"""Adds smaller bets to the betting bound. A rate near 0 or 1 needs them on the side that faces that end."""


@dataclass(frozen=True)
class EvaluationConfig:
    """The `measure.*` config keys."""

    epsilon: float = 0.02
    delta: float = 0.1
    bound: str = "betting"
    samples: int | None = None

    def __post_init__(self) -> None:
        require_positive("measure.epsilon", self.epsilon)
        require_input(
            self.epsilon <= 1, f"measure.epsilon is a fraction of a range, so at most 1; got {self.epsilon}"
        )
        require_probability("measure.delta", self.delta)
        require_choice("measure.bound", self.bound, BOUNDS)
        if self.samples is not None:
            require_at_least("measure.samples", self.samples, 1)


@dataclass(frozen=True)
class SamplingPlan:
    """The cost and accuracy of one trial without early stopping."""

    design_count: int
    sample_count: int
    """Draws per measurement."""
    profile_count: int
    simulation_count: int
    epsilon: float
    """Hoeffding's radius, as a fraction of the range, for all the designs at once."""
    radius: float | None
    """The same in the objective's unit; None without a range or a noise scale."""


@dataclass(frozen=True)
class Measurement:
    """The empirical game at `theta`, and its equilibrium."""

    theta: Theta
    outcome: EquilibriumResult
    standard_error: float
    """Of the objective at the computed equilibrium; it excludes uncertainty in equilibrium selection."""
    sample_count: int
    simulation_count: int
    game: EmpiricalGame
    metric_games: MetricGames = field(default_factory=dict)
    """Empty without metrics or constraints; else it includes the objective. Intervals cover the bias."""

    @property
    def value(self) -> Interval:
        return self.outcome.value


class DesignEvaluator:
    """Estimates the equilibrium objective of a design, with a confidence interval. Thread-safe."""

    def __init__(
        self,
        game: SimulatedGame,
        settings: EvaluationConfig,
        equilibrium: SolutionConcept,
        constraints: ConstraintSet | None = None,
    ) -> None:
        self.constraints = constraints or ConstraintSet()
        if constraints and isinstance(game, OptionalMetricsGame):
            game = game.enable_metrics()
        self.game, self.settings, self.equilibrium = game, settings, equilibrium
        self.sampler = GameSampler(game)
        self.spec, self.profiles = self.sampler.spec, self.sampler.profiles
        equilibrium.check_problem_size(self.profiles)
        self.objective_scale = TailAssumption(self.spec.objective_range, self.spec.noise_scale)
        self.utility_scale = TailAssumption(self.spec.utility_range, self.spec.noise_scale)
        self.metric_scales = [TailAssumption(metric.bounds, None) for metric in self.spec.metrics]
        names = [self.spec.objective, *(metric.name for metric in self.spec.metrics)]
        for constraint in self.constraints:
            require_input(
                constraint.metric in names,
                f"constraints.{constraint.metric} is not a metric of this domain, which has "
                f"{', '.join(names)}; your own game declares its metrics in metric_ranges",
            )

    def replace_game(self, game: SimulatedGame, delta: float | None = None) -> DesignEvaluator:
        """Return this evaluator for `game`, with the failure probability `delta` if it is given."""
        settings = replace(self.settings, delta=delta or self.settings.delta)
        return DesignEvaluator(game, settings, self.equilibrium, self.constraints)

    def describe_exclusion(self, theta: Theta) -> str | None:
        """Return why a measurement of `theta` is inadmissible, or None; see `RestrictedGame`."""
        return self.game.describe_exclusion(theta) if isinstance(self.game, RestrictedGame) else None

    def check_constraints(self, measurement: Measurement) -> dict[str, ConstraintCheck]:
        """Return the checks of `measurement` by `Constraint.key`. Ratios require the baseline's values."""
        values = self.constraints.solve_values(self.equilibrium, measurement.metric_games)
        return self.constraints.check_values(measurement.theta, values)

    def count_default_held_out_samples(self) -> int:
        """Return the certifier's default draws per design, without constraints or a limit on the data."""
        return self.settings.samples or 4 * self.plan_sampling(1).sample_count

    @property
    def is_guaranteed(self) -> bool:
        """Whether a measurement's interval is a proved bound, as opposed to an approximation."""
        needs_utilities = self.profiles.edge_count > 0 and not self.equilibrium.ignores_incentives
        scales = [self.objective_scale, self.utility_scale] if needs_utilities else [self.objective_scale]
        scales += self.metric_scales
        return not self.spec.estimate_only and all(scale.width is not None for scale in scales)

    @property
    def has_guaranteed_incentives(self) -> bool:
        """Whether the intervals of utilities and gains are proved bounds."""
        return not self.spec.estimate_only and self.utility_scale.width is not None

    def plan_sampling(self, design_count: int) -> SamplingPlan:
        """Plan the measurement of `design_count` designs to simultaneous accuracy `measure.epsilon`.

        Raises:
            InputError: the plan exceeds `MAX_SIMULATIONS`.
        """
        settings, profile_count = self.settings, len(self.profiles)
        delta = self._split_delta(design_count)
        sample_count = settings.samples or compute_hoeffding_sample_count(
            max(settings.epsilon, MIN_EPSILON), delta
        )
        available_counts = [
            min(sample_count, count) for count in self.list_sample_counts(held_out=False) or [sample_count]
        ]
        sample_count = max(available_counts)
        simulation_count = design_count * sample_count * profile_count
        remedy = "lower measure.samples" if settings.samples else "raise measure.epsilon"
        self.check_simulation_limit(design_count, sample_count, f"{remedy} or measure fewer designs")
        epsilon, width = self.compute_epsilon(design_count, min(available_counts)), self.objective_scale.width
        return SamplingPlan(
            design_count,
            sample_count,
            profile_count,
            simulation_count,
            epsilon,
            None if width is None else epsilon * width,
        )

    def compute_epsilon(self, design_count: int, sample_count: int) -> float:
        """Return Hoeffding's radius as a fraction of the range, for all the designs simultaneously."""
        return compute_hoeffding_radius(1.0, sample_count, self._split_delta(design_count))

    def _split_delta(self, design_count: int) -> float:
        """Return the union-bound share of δ for each objective, metric and utility of each design."""
        value_count = len(self.profiles) * (1 + len(self.spec.metrics))
        return self.settings.delta / (design_count * (value_count + self.profiles.entry_count))

    def list_sample_counts(self, held_out: bool) -> list[int] | None:
        """Return the available draws at each listed design, or at one design; None if unlimited."""
        space, stream = self.spec.space, RandomStream(0, held_out=held_out)
        designs = space.designs or [tuple(parameter.build_grid(1)[0] for parameter in space.parameters)]
        if self.game.count_available_samples(designs[0], held_out) is None:
            return None
        return [self.cap_sample_count(theta, stream, MAX_SIMULATIONS) for theta in designs]

    def check_simulation_limit(self, design_count: int, sample_count: int, remedy: str) -> None:
        """Raise InputError, ending in `remedy`, if the measurements exceed `MAX_SIMULATIONS`."""
        require_input(
            design_count * sample_count * len(self.profiles) <= MAX_SIMULATIONS,
            f"{design_count:,} × {sample_count:,} × {len(self.profiles):,} simulations "
            f"(designs × draws × profiles) could never finish, "
            f"and the limit is {MAX_SIMULATIONS:.0e}; {remedy}",
        )

    def cap_sample_count(self, theta: Theta, stream: RandomStream, sample_count: int) -> int:
        """Return `sample_count`, capped at the draws available at `theta`; raise InputError if none are."""
        available = self.game.count_available_samples(theta, stream.held_out)
        split = "held-out" if stream.held_out else "training"
        require_input(available != 0, f"the domain has no {split} samples at θ = {list(theta)}")
        return sample_count if available is None else min(sample_count, available)

    def measure_design(
        self,
        theta: Theta,
        stream: RandomStream,
        sample_count: int,
        context: ExecutionContext,
        design_count: int = 1,
        keep_checkpoint: bool = False,
    ) -> Measurement:
        """Measure `theta` on the first `sample_count` draws of `stream`, or on all that are available.

        Args:
            design_count: the intervals of this many measurements hold simultaneously with probability 1 - δ.
            keep_checkpoint: keep the final checkpoint, so that repeating the call simulates nothing.

        Raises:
            EmdError: a sample is not finite, or is outside its declared range.
        """
        sample_count = self.cap_sample_count(theta, stream, sample_count)
        sampler = self.sampler

        def sample_chunk(draws: StreamSlice) -> Moments:
            return sampler.compute_moments(sampler.sample_quantities(theta, draws))

        moments = sampler.accumulate_moments(
            theta, sample_chunk, stream, sample_count, context, keep_checkpoint
        )
        return self.summarize_moments(theta, moments, self.settings.delta / design_count, sample_count)

    def summarize_moments(self, theta: Theta, moments: Moments, delta: float, horizon: int) -> Measurement:
        """Build and solve the empirical game of `moments`, with total failure probability `delta`.

        `horizon` is the planned sample count; see `compute_betting_margin`.
        """
        sampler, bound = self.sampler, self.settings.bound
        # Hoeffding's interval for a gain follows from those of its two utilities, and uses no share of δ.
        quantity_delta = delta / (sampler.gains.start if bound == "hoeffding" else sampler.quantity_count)
        objective = moments.select_moments(sampler.objectives)
        utilities, gains = restore_ties(
            self.profiles, moments.select_moments(sampler.utilities), moments.select_moments(sampler.gains)
        )
        game = EmpiricalGame(
            self.profiles,
            self.objective_scale.compute_intervals(objective, bound, quantity_delta, horizon),
            self.utility_scale.compute_intervals(utilities, bound, quantity_delta, horizon),
            self.utility_scale.derive_difference().compute_intervals(gains, bound, quantity_delta, horizon),
        )
        outcome = self.equilibrium.solve_game(game)
        error = float(outcome.weights @ objective.standard_error)
        return Measurement(
            theta,
            outcome,
            error,
            int(objective.sample_counts.max()),
            int(objective.sample_counts.sum()),
            game,
            self._build_metric_games(game, moments, quantity_delta, horizon),
        )

    def _build_metric_games(
        self, game: EmpiricalGame, moments: Moments, quantity_delta: float, horizon: int
    ) -> MetricGames:
        spec, bound = self.spec, self.settings.bound
        if not spec.metrics and not self.constraints:
            return {}
        bias = spec.bias.approximation_error, spec.bias.objective_excess
        intervals = {Metric(spec.objective, spec.objective_range, *bias): game.objective}
        for metric, scale, rows in zip(spec.metrics, self.metric_scales, self.sampler.metrics, strict=True):
            intervals[metric] = scale.compute_intervals(
                moments.select_moments(rows), bound, quantity_delta, METRIC_HORIZON_FACTOR * horizon
            )
        return {
            metric.name: replace(
                game,
                objective=values.widen_intervals(metric.bounds, metric.approximation_error, metric.excess),
            )
            for metric, values in intervals.items()
        }
