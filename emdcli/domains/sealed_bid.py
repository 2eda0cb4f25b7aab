"""Sealed-bid auctions whose bidders play a numerically computed Bayes-Nash equilibrium."""

import copy
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np

from emdcli.domains.external.game_declaration import parse_design_space
from emdcli.games.bayes_nash.distributions import QuantileTable, build_chebyshev_levels
from emdcli.games.bayes_nash.game import AuctionGame
from emdcli.games.bayes_nash.solver import Solution, solve_auction
from emdcli.games.bayes_nash.verifier import UtilityLoss, verify_strategies
from emdcli.games.design_space import DesignSpace, Parameter, Theta
from emdcli.games.roles import RoleStructure
from emdcli.games.simulated_game import (
    CappedGame,
    GameSpec,
    Metric,
    OptionalMetricsGame,
    RestrictedGame,
    Samples,
    SimulationBias,
)
from emdcli.mechanisms.formats.base import SealedBidRule
from emdcli.mechanisms.formats.custom import CustomRule
from emdcli.mechanisms.formats.gsp import GspRule
from emdcli.mechanisms.formats.llg import NearestBidRule, NearestVcgRule, NearestZeroRule
from emdcli.mechanisms.formats.multi_unit import DiscriminatoryRule, UniformPriceRule
from emdcli.mechanisms.formats.single_item import AllPayRule, FirstPriceRule, SecondPriceRule
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import EmdError, require_at_least, require_choice, require_input, require_positive
from emdcli.runtime.imports import import_object
from emdcli.runtime.random_streams import StreamSlice
from emdcli.statistics.formatting import format_percentage
from emdcli.statistics.intervals import Range
from emdcli.values.base import ValueDistribution, ValueDistributionConfig
from emdcli.values.uniform import UniformValues

SINGLE_ITEM_RULES: dict[str, Callable[[Floats], SealedBidRule]] = {
    "first_price": FirstPriceRule,
    "second_price": SecondPriceRule,
    "all_pay": AllPayRule,
}
MULTI_UNIT_RULES: dict[str, Callable[[Floats, int], SealedBidRule]] = {
    "discriminatory": DiscriminatoryRule,
    "uniform_price": UniformPriceRule,
}
LLG_RULES: dict[str, Callable[[], SealedBidRule]] = {
    "llg_nearest_zero": NearestZeroRule,
    "llg_nearest_bid": NearestBidRule,
    "llg_nearest_vcg": NearestVcgRule,
}
FORMATS = (*SINGLE_ITEM_RULES, "gsp", *MULTI_UNIT_RULES, *LLG_RULES, "custom")
LLG_HIGHS = [[1.0], [1.0], [2.0]]
MAX_BIDDERS = 100
MAX_CACHED_SOLUTIONS = 4096
VALUE_KNOT_COUNT = 4097
CHUNK_SIZE = 8192

# Threads simulate chunks of the same design at once, and would each repeat its solve.
_solver_lock = threading.Lock()


@dataclass(kw_only=True)
class SealedBidAuction(CappedGame, OptionalMetricsGame, RestrictedGame):
    """A `BayesNashGame` that plays the worst equilibrium found. Its YAML file documents the fields."""

    format: str | None = None
    bidders: int = 2
    objective: str = "revenue"
    risk_exponent: float = 1.0
    per_bidder_reserves: bool = False
    max_reserve: float | None = None
    click_rates: list[float] | None = None
    qualities: list[float] | None = None
    units: int | None = None
    rule: Any = None
    parameters: Any = None
    max_payment: float | None = None
    values: ValueDistributionConfig = field(default_factory=UniformValues)

    def __post_init__(self) -> None:
        has_rule = isinstance(self.rule, dict) and bool(self.rule.get("_target_"))
        self.format_name = self.format or ("custom" if has_rule else "first_price")
        self._validate_settings(has_rule)
        self.bidder_count = len(LLG_HIGHS) if self.format_name in LLG_RULES else self.bidders
        self.unit_count = (self.units or 2) if self.format_name in MULTI_UNIT_RULES else 1
        self.distribution = self._build_distribution()
        if self.max_reserve is not None and not self._is_within_cap(self.max_reserve):
            self.values = self.values.raise_cap(self.distribution, self.max_reserve)
            self.distribution = self._build_distribution()
        self.value_tables = tabulate_values(self.distribution)
        self._max_value = float(self.distribution.high.max())
        self._click_rates, self._qualities = self._parse_gsp_settings()
        self._function = self._import_function() if has_rule else None
        self._solutions: dict[Theta, Solution] = {}
        self._candidate_index = 0
        space, (max_welfare, max_revenue) = self._build_space(), self._compute_upper_limits()
        self._metrics = self._build_metrics(max_revenue, max_welfare)
        self.spec = GameSpec(
            players=RoleStructure.create_symmetric(self.bidder_count, ["equilibrium"]),
            space=space,
            objective_range=self._metrics[self.objective].bounds,
            utility_range=Range(-max_revenue / self.bidder_count, max_welfare / self.bidder_count),
            objective=self.objective,
            chunk_size=CHUNK_SIZE,
            caveats=self._build_caveats(),
            bias=SimulationBias(
                objective_excess=self._metrics[self.objective].excess,
                utility_excess=self._metrics["welfare"].excess / self.bidder_count,
            ),
        )
        first_design = tuple(parameter.build_grid(1)[0] for parameter in space.parameters)
        self.build_game(first_design)  # Validates the rule.

    def simulate(self, theta: Theta, profiles: Ints, draws: StreamSlice) -> Samples:
        """Sample the objective, the metrics and the bidders' mean monetary payoff in equilibrium.

        If the solver did not converge, training draws give zeros, which `describe_exclusion` makes searches
        ignore; held-out draws raise `EmdError`, so that nothing is certified.
        """
        solution = self.find_equilibria(theta)
        welfare = revenue = is_sold = np.zeros(draws.count)
        if solution.converged:
            values, rng = self.draw_values(draws), draws.create_rng().spawn(1)[0]
            bids = solution.compute_bids(values, rng)
            allocations, payments = solution.game.rule.compute_outcomes(bids, rng)
            welfare, revenue = (allocations * values).sum(axis=(1, 2)), payments.sum(axis=1)
            is_sold = np.sign(allocations.sum(axis=(1, 2)))
        elif draws.stream.held_out:
            raise EmdError(f"θ = {list(theta)} has no equilibrium to measure: {solution.describe_failure()}")
        outcomes, shape = {"revenue": revenue, "welfare": welfare, "fill_rate": is_sold}, (len(profiles), 1)
        return Samples(
            np.tile(outcomes[self.objective], shape),
            np.tile((welfare - revenue) / self.bidder_count, (*shape, 1)),
            {metric.name: np.tile(outcomes[metric.name], shape) for metric in self.spec.metrics},
        )

    def describe_exclusion(self, theta: Theta) -> str | None:
        return self.find_equilibria(theta).describe_failure()

    def enable_metrics(self) -> Self:
        game = copy.copy(self)
        metrics = tuple(metric for name, metric in self._metrics.items() if name != self.objective)
        game.spec = replace(self.spec, metrics=metrics)
        return game

    def count_available_samples(self, theta: Theta, held_out: bool) -> int | None:
        return self.distribution.count_available_samples(held_out)

    def find_equilibria(self, theta: Theta) -> Solution:
        """Return the cached solution at `theta`. It does not depend on the seed or on other designs."""
        with _solver_lock:
            if theta not in self._solutions:
                if len(self._solutions) >= MAX_CACHED_SOLUTIONS:
                    del self._solutions[next(iter(self._solutions))]
                self._solutions[theta] = solve_auction(self.build_game(theta), self.objective)
            solution = self._solutions[theta]
        return replace(solution, candidates=solution.candidates[self._candidate_index :])

    def select_candidate(self, index: int) -> Self:
        """Return a copy that shares the cache, and skips the first `index` candidates of each solution."""
        game = copy.copy(self)
        game._candidate_index = index
        return game

    def extend_cap(self, designs: Sequence[Theta]) -> Self:
        if self.format_name in LLG_RULES or self.parameters is not None:
            return self
        max_reserve = max(float(self._parse_reserves(theta).max()) for theta in designs)
        if self._is_within_cap(max_reserve):
            return self
        return replace(self, values=self.values.raise_cap(self.distribution, max_reserve))

    def measure_utility_losses(self, theta: Theta, draws: StreamSlice, delta: float) -> list[UtilityLoss]:
        """Return each bidder's utility loss at `theta` on the values of `draws`; see `verify_strategies`."""
        solution, rng = self.find_equilibria(theta), draws.create_rng().spawn(2)[1]
        losses = verify_strategies(
            solution.game, solution.selected.strategies, self.draw_values(draws), delta, rng
        )
        return [
            replace(result, loss=result.loss._replace(high=result.loss.high + excess))
            for result, excess in zip(losses, self._bound_capped_losses(solution.game).tolist(), strict=True)
        ]

    def draw_values(self, draws: StreamSlice) -> Floats:
        """Return marginal values (draws, bidders, units), descending along the units."""
        return np.sort(self.distribution.draw_values(draws), axis=2)[:, :, ::-1].copy()

    def build_game(self, theta: Theta) -> AuctionGame:
        """Return the Bayesian game at `theta`."""
        return AuctionGame(self._build_rule(theta), self.value_tables, self.risk_exponent)

    def _build_rule(self, theta: Theta) -> SealedBidRule:
        name = self.format_name
        if self._function:
            max_payment = self.max_payment or self._max_value
            return CustomRule(self._function, theta, self.bidder_count, self._max_value, max_payment)
        if name in LLG_RULES:
            return LLG_RULES[name]()
        reserves = self._parse_reserves(theta)
        if name == "gsp":
            return GspRule(reserves, self._click_rates, self._qualities, float(theta[-1]))
        if name in MULTI_UNIT_RULES:
            return MULTI_UNIT_RULES[name](reserves, self.unit_count)
        return SINGLE_ITEM_RULES[name](reserves)

    def _parse_reserves(self, theta: Theta) -> Floats:
        coordinates = theta[:-1] if self.format_name == "gsp" else theta
        return np.resize(np.array(coordinates, dtype=np.float64), self.bidder_count)

    def _is_within_cap(self, reserve: float) -> bool:
        return self.distribution.is_within_cap(np.full(self.unit_count, reserve))

    def _validate_settings(self, has_rule: bool) -> None:
        name = self.format_name
        require_choice("domain.format", name, FORMATS)
        require_choice("domain.objective", self.objective, ("revenue", "welfare"))
        require_input(
            1 <= self.bidders <= MAX_BIDDERS,
            f"domain.bidders must be from 1 to {MAX_BIDDERS}; got {self.bidders}",
        )
        require_input(self.units in (None, 2, 3), f"domain.units must be 2 or 3; got {self.units}")
        require_input(self.values.bundle == 0, "values.bundle does not apply to domain=sealed_bid")
        require_input(
            self.rule is None or isinstance(self.rule, dict),
            f"domain.rule must be a mapping; set domain.rule._target_={self.rule}",
        )
        require_input(has_rule or name != "custom", "domain.format=custom requires domain.rule._target_")
        has_reserves = name not in LLG_RULES and self.parameters is None
        for key, is_set, is_applicable in (
            ("rule._target_", has_rule, name == "custom"),
            ("parameters", self.parameters is not None, name == "custom"),
            ("max_payment", self.max_payment is not None, name == "custom"),
            ("click_rates", self.click_rates is not None, name == "gsp"),
            ("qualities", self.qualities is not None, name == "gsp"),
            ("units", self.units is not None, name in MULTI_UNIT_RULES),
            ("per_bidder_reserves", self.per_bidder_reserves, has_reserves),
            ("max_reserve", self.max_reserve is not None, has_reserves),
        ):
            context = " with domain.parameters" if name == "custom" and "reserve" in key else ""
            require_input(
                is_applicable or not is_set, f"domain.{key} does not apply to domain.format={name}{context}"
            )
        if self.max_payment is not None:
            require_positive("domain.max_payment", self.max_payment)

    def _build_distribution(self) -> ValueDistribution:
        if self.format_name in LLG_RULES:
            require_input(
                self.bidders in (2, 3) and self.values in (UniformValues(), UniformValues(high=LLG_HIGHS)),
                f"domain.format={self.format_name} has two U[0, 1] bidders and one U[0, 2] bidder; "
                "domain.bidders and values cannot be changed",
            )
            return UniformValues(high=LLG_HIGHS).build_distribution(self.bidder_count, 1)
        distribution = self.values.build_distribution(self.bidder_count, self.unit_count)
        require_input(
            distribution.independent,
            "domain=sealed_bid requires independent values; joint profiles from a file may be correlated",
        )
        require_input(
            distribution.symmetric_items,
            "a bidder's marginal values are sorted draws from one distribution, so values must not differ by "
            "unit; write one range per bidder as values.high=[[1],[4]]",
        )
        return distribution

    def _parse_gsp_settings(self) -> tuple[Floats, Floats]:
        rates = np.array([1.0, 0.5] if self.click_rates is None else self.click_rates, dtype=np.float64)
        qualities = (
            np.ones(self.bidder_count) if self.qualities is None else np.array(self.qualities, np.float64)
        )
        require_input(
            rates.ndim == 1
            and rates.size
            and np.all(np.isfinite(rates) & (rates > 0))
            and np.all(np.diff(rates) <= 0),
            f"domain.click_rates must be positive numbers in descending order; got {self.click_rates}",
        )
        require_input(
            qualities.shape == (self.bidder_count,) and np.all(np.isfinite(qualities) & (qualities > 0)),
            f"domain.qualities must be {self.bidder_count} positive numbers; got {self.qualities}",
        )
        return rates, qualities

    def _import_function(self) -> Callable[[Floats, Theta], Any]:
        """Keys of `rule` other than `_target_` become keyword arguments."""
        target = self.rule["_target_"]
        function = target if callable(target) else import_object(str(target))
        require_input(callable(function), f"domain.rule._target_={target} is not callable")
        return partial(function, **{key: value for key, value in self.rule.items() if key != "_target_"})

    def _build_space(self) -> DesignSpace:
        if self.format_name in LLG_RULES:
            return DesignSpace(())
        if self.parameters is not None:
            return parse_design_space("domain.parameters", self.parameters)
        if self.per_bidder_reserves:
            ranges = zip(
                self.distribution.low[:, 0].tolist(), self.distribution.high[:, 0].tolist(), strict=True
            )
            parameters = [
                self._build_reserve(f"reserve_{i}", low, high) for i, (low, high) in enumerate(ranges)
            ]
        else:
            parameters = [self._build_reserve("reserve", float(self.distribution.low.min()), self._max_value)]
        if self.format_name == "gsp":
            # With equal qualities the exponent has no effect, so it is not searched.
            parameters.append(
                Parameter("squashing", float(np.ptp(self._qualities) == 0), 1.0, allowed=(-2.0, 2.0))
            )
        return DesignSpace(tuple(parameters))

    def _build_reserve(self, name: str, min_value: float, max_value: float) -> Parameter:
        # An all-pay reserve is also paid by losers, so the best one may be below every value.
        low = max(
            self.distribution.lowest_reserve, 0.0 if self.format_name in ("all_pay", "custom") else min_value
        )
        if self.max_reserve is not None:
            require_at_least("domain.max_reserve", self.max_reserve, low)
        high = max_value if self.max_reserve is None else self.max_reserve
        return Parameter(name, low, high, allowed=(self.distribution.lowest_reserve, math.inf))

    def _compute_upper_limits(self) -> tuple[float, float]:
        """Return the highest welfare and the highest revenue of one auction."""
        highs = self.distribution.high[:, 0]
        if self.format_name == "custom":
            return float(highs.sum()), self.bidder_count * (self.max_payment or self._max_value)
        welfare = self.unit_count * self._max_value
        if self.format_name == "gsp":
            rates = self._click_rates[: self.bidder_count]
            welfare = float(rates @ np.sort(highs * self._qualities)[::-1][: len(rates)])
        return welfare, float(highs.sum()) if self.format_name == "all_pay" else welfare

    @property
    def _has_cap_bound(self) -> bool:
        """Whether the format is revenue-equivalent to second price, for which the cap's effect is bounded."""
        is_symmetric = self.distribution.symmetric_bidders and not self.per_bidder_reserves
        return self.format_name == "second_price" or (
            self.format_name == "first_price" and is_symmetric and self.risk_exponent == 1
        )

    def _build_metrics(self, max_revenue: float, max_welfare: float) -> dict[str, Metric]:
        """If a value above the cap bids as the cap does, payments are the same and welfare is no lower.

        So the lower end of an interval holds without the cap in every format.
        """
        revenue_excess = self.distribution.bound_capped_revenue()
        welfare_excess = self.distribution.bound_capped_welfare()
        if welfare_excess > 0 and not self._has_cap_bound:
            revenue_excess = welfare_excess = math.inf
        metrics = (
            Metric("revenue", Range(0.0, max_revenue), excess=revenue_excess),
            Metric("welfare", Range(0.0, max_welfare), excess=welfare_excess),
            Metric("fill_rate", Range(0.0, 1.0)),
        )
        return {metric.name: metric for metric in metrics}

    def _bound_capped_losses(self, game: AuctionGame) -> Floats:
        """Bound the utility loss (bidders,) that bidding as the cap adds for the values above it."""
        rule, exponent = game.rule, game.risk_exponent
        if rule.truthful_mask.all():
            return np.zeros(self.bidder_count)
        probability, excess = (bounds.sum(axis=1) for bounds in self.distribution.bound_tail())
        max_allocation = self._click_rates[0] * self._qualities if self.format_name == "gsp" else 1.0
        # A payoff that is higher by d adds at most 2^(1 - ρ) d^ρ of utility; then apply Jensen's inequality.
        return np.asarray((2 * probability) ** (1 - exponent) * (max_allocation * excess) ** exponent)

    def _build_caveats(self) -> tuple[str, ...]:
        distribution = self.distribution
        caveats = list(distribution.caveats)
        if self._has_cap_bound:
            caveats += distribution.describe_cap()
        elif distribution.share_above_cap > 0:
            caveats.append(
                f"{format_percentage(distribution.share_above_cap)} of values are above the cap of "
                f"{self._max_value:g}. The lower end holds for the uncapped values if these bid as the cap "
                "does, and the utility loss's upper end includes what they forgo. Estimates, the gain and "
                "the search's bound are for the capped values."
            )
        if (
            distribution.count_available_samples(held_out=True) is not None
            and self.format_name != "second_price"
        ):
            caveats.append(
                "Each bidder is taken to believe that the others' values follow the training rows."
            )
        return tuple(caveats)


def tabulate_values(distribution: ValueDistribution) -> list[QuantileTable]:
    """Return each bidder's distribution of values for the first item."""
    levels, tables = build_chebyshev_levels(VALUE_KNOT_COUNT), []
    quantiles = distribution.compute_quantiles(
        np.broadcast_to(levels[:, None, None], (len(levels), *distribution.low.shape))
    )
    for bidder, values in enumerate(np.maximum.accumulate(quantiles[:, :, 0]).T):
        atoms = distribution.get_atoms(bidder, 0)
        if atoms is not None and len(atoms[0]) <= VALUE_KNOT_COUNT // 2:
            tables.append(QuantileTable.from_atoms(*atoms))
        else:
            require_input(np.isfinite(values).all(), f"the value quantiles of bidder {bidder} are not finite")
            tables.append(QuantileTable(levels, np.ascontiguousarray(values)))
    return tables
