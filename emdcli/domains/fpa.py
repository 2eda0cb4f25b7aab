"""A first-price auction with a reserve, in which everyone plays the symmetric Bayes-Nash bid."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from emdcli.games.design_space import DesignSpace, Parameter, Theta
from emdcli.games.roles import RoleStructure
from emdcli.games.simulated_game import (
    CappedGame,
    GameSpec,
    Metric,
    OptionalMetricsGame,
    Samples,
    SimulationBias,
)
from emdcli.mechanisms.second_price import compute_second_price_outcome
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import require_at_least, require_choice, require_input
from emdcli.runtime.random_streams import StreamSlice
from emdcli.statistics.intervals import Range
from emdcli.values.base import ValueDistribution, ValueDistributionConfig
from emdcli.values.uniform import UniformValues
lazy from emdcli.domains.sealed_bid import SealedBidAuction

MAX_BIDDERS = 1_000_000
MAX_CHUNK_SIZE = 8192
VALUES_PER_CHUNK = 2**21


@dataclass(kw_only=True)
class FirstPriceAuction(CappedGame, OptionalMetricsGame):
    """`domain=fpa`. Values with atoms or gaps have no pure equilibrium bid, so they use the second price.

    Unequal bidders with continuous values have no closed form. The instance then only holds `delegate`, the
    game that solves for their bids, which `build_domain` returns in its place.
    """

    bidders: int = 2
    objective: str = "revenue"
    max_reserve: float | None = None
    per_bidder_reserves: bool = False
    values: ValueDistributionConfig = field(default_factory=UniformValues)

    def __post_init__(self) -> None:
        require_input(
            1 <= self.bidders <= MAX_BIDDERS,
            f"domain.bidders must be from 1 to {MAX_BIDDERS:,}; got {self.bidders}",
        )
        require_input(
            not self.per_bidder_reserves,
            "in domain=fpa, domain.per_bidder_reserves needs a bid log; for a distribution use "
            "domain=sealed_bid",
        )
        require_choice("domain.objective", self.objective, ("revenue", "welfare"))
        require_input(self.values.bundle == 0, "values.bundle has no use in domain=fpa, which sells one item")
        distribution = self.values.build_distribution(self.bidders, 1)
        if self.max_reserve is not None and not distribution.is_within_cap(self.max_reserve):
            self.values = self.values.raise_cap(distribution, self.max_reserve)
            distribution = self.values.build_distribution(self.bidders, 1)
        self.distribution = distribution
        if distribution.continuous and not distribution.symmetric_bidders:
            self.delegate = SealedBidAuction(
                bidders=self.bidders,
                objective=self.objective,
                max_reserve=self.max_reserve,
                values=self.values,
            )
            return
        self._bid = None
        if (
            distribution.continuous and self.bidders > 1
        ):  # A single bidder pays the reserve under either rule.
            self._bid = BayesNashBid(self.values.build_distribution(1, 1), self.bidders)
        high = float(distribution.high.max())
        metrics = self._build_metrics(high)
        self.spec = GameSpec(
            players=RoleStructure.create_symmetric(self.bidders, ["equilibrium"]),
            space=DesignSpace((self._build_reserve_parameter(high),)),
            objective_range=Range(0.0, high),
            utility_range=Range(0.0, high / self.bidders),
            objective=self.objective,
            chunk_size=MAX_CHUNK_SIZE if self._bid else min(MAX_CHUNK_SIZE, VALUES_PER_CHUNK // self.bidders),
            caveats=self._list_caveats(),
            bias=self._bound_bias(metrics),
        )
        self._metrics = tuple(metric for metric in metrics.values() if metric.name != self.objective)

    def simulate(self, theta: Theta, profiles: Ints, draws: StreamSlice) -> Samples:
        reserve = float(theta[0])
        if self._bid:
            value, price = self._bid.sample_winners(reserve, draws)
        else:
            value, price = compute_second_price_outcome(
                self.distribution.draw_values(draws)[:, :, 0], reserve
            )
        is_sold = value >= reserve
        value, price = value * is_sold, price * is_sold
        objective = price if self.objective == "revenue" else value
        utility = (value - price) / self.bidders
        outcomes = {"revenue": price, "welfare": value, "fill_rate": is_sold}
        shape = len(profiles), 1
        metrics = {metric.name: np.tile(outcomes[metric.name], shape) for metric in self.spec.metrics}
        return Samples(np.tile(objective, shape), np.tile(utility, (*shape, 1)), metrics)

    def enable_metrics(self) -> FirstPriceAuction:
        game = copy.copy(self)
        game.spec = replace(self.spec, metrics=self._metrics)
        return game

    def count_available_samples(self, theta: Theta, held_out: bool) -> int | None:
        return self.distribution.count_available_samples(held_out)

    def extend_cap(self, designs: Sequence[Theta]) -> FirstPriceAuction:
        reserves = np.array(designs, dtype=np.float64)
        if self.distribution.is_within_cap(reserves):
            return self
        return replace(self, values=self.values.raise_cap(self.distribution, reserves))

    def _build_metrics(self, high: float) -> dict[str, Metric]:
        """By revenue equivalence, the cap removes as much revenue as it does at the second price."""
        revenue_error, welfare_error, fill_error = self._bid.bound_errors() if self._bid else (0.0, 0.0, 0.0)
        metrics = (
            Metric("revenue", Range(0.0, high), revenue_error, self.distribution.bound_capped_revenue()),
            Metric("welfare", Range(0.0, high), welfare_error, self.distribution.bound_capped_welfare()),
            Metric("fill_rate", Range(0.0, 1.0), fill_error),
        )
        return {metric.name: metric for metric in metrics}

    def _bound_bias(self, metrics: dict[str, Metric]) -> SimulationBias:
        objective, revenue, welfare = (metrics[name] for name in (self.objective, "revenue", "welfare"))
        return SimulationBias(
            approximation_error=objective.approximation_error,
            objective_excess=objective.excess,
            utility_error=(revenue.approximation_error + welfare.approximation_error) / self.bidders,
            utility_excess=welfare.excess / self.bidders,
        )

    def _build_reserve_parameter(self, high: float) -> Parameter:
        min_reserve = self.distribution.lowest_reserve
        low = max(min_reserve, float(self.distribution.low.min()))
        if self.max_reserve is not None:
            require_at_least("domain.max_reserve", self.max_reserve, low)
            high = self.max_reserve
        return Parameter("reserve", low, high, allowed=(min_reserve, math.inf))

    def _list_caveats(self) -> tuple[str, ...]:
        caveats = list(self.distribution.caveats)
        if not self.distribution.continuous:
            caveats.append(
                "These values have ties or gaps, so the figures are those of a second-price auction. "
                "A first-price auction earns the same in equilibrium if bidders are alike and independent."
            )
        return (*caveats, *self.distribution.describe_cap())


class BayesNashBid:
    """b(v) = v − ∫ᵣᵛ F(t)ⁿ⁻¹ dt / F(v)ⁿ⁻¹, for any continuous F.

    Write w = F(v)ⁿ⁻¹ for the win probability, and v(w) for the value that has it. Integrating by parts,
    b = ∫₀ʷ max(r, v(t)) dt / w, so one table of v(w) and its integral serves every reserve r. The table
    is evenly spaced in the log-odds of w, which resolves both tails.
    """

    CELL_COUNT = 8192
    LOG_ODDS = 25.0

    def __init__(self, value: ValueDistribution, bidders: int) -> None:
        self.value, self.bidders = value, bidders
        self.win_probabilities = 1 / (
            1 + np.exp(-np.linspace(-self.LOG_ODDS, self.LOG_ODDS, self.CELL_COUNT + 1))
        )
        self.values = value.compute_quantiles(
            self.win_probabilities[:, None, None] ** (1 / (bidders - 1))
        ).ravel()
        require_input(np.isfinite(self.values).all(), "the quantiles of these values cannot be computed")
        widths = np.diff(self.win_probabilities)
        self.slopes = np.diff(self.values) / widths
        areas = widths * (self.values[:-1] + self.values[1:]) / 2
        self.integrals = np.cumsum(np.append(self.win_probabilities[0] * self.values[0], areas))

    def sample_winners(self, reserve: float, draws: StreamSlice) -> tuple[Floats, Floats]:
        """Return each auction's highest value and its bid, both (draws,), valid where it meets `reserve`."""
        # F(highest value)ⁿ is uniform, so one number per auction suffices for any n.
        return self.compute_bids(draws.create_rng().random(draws.count) ** (1 - 1 / self.bidders), reserve)

    def compute_bids(self, win_probabilities: Floats, reserve: float) -> tuple[Floats, Floats]:
        """Return the values that have `win_probabilities`, and their bids under `reserve`."""
        win_probabilities = win_probabilities.clip(self.win_probabilities[0], self.win_probabilities[-1])
        values, integrals = self._interpolate_table(win_probabilities)
        marginal = np.interp([reserve], self.values, self.win_probabilities)
        raised_by_reserve = reserve * marginal - self._interpolate_table(marginal)[1]
        return values, np.clip((integrals + raised_by_reserve) / win_probabilities, 0.0, values)

    def bound_errors(self) -> tuple[float, float, float]:
        """Bound the table's error in expected revenue, welfare and fill rate, for all reserves at once.

        The table is the exact equilibrium of the interpolated quantile function, so by revenue equivalence
        it suffices to compare second-price auctions. Both quantile functions are monotone, so their values at
        the edges of equally likely cells of the highest value enclose them within each cell.
        """
        bidders, high = self.bidders, float(self.value.high.max())
        cell_count = 2**15 if self.value.has_fast_quantile else 2**12
        highest_cdf = np.linspace(0.0, 1.0, cell_count + 1)
        levels, win_probabilities = highest_cdf ** (1 / bidders), highest_cdf ** (1 - 1 / bidders)
        interior = self.value.compute_quantiles(levels[1:-1, None, None]).ravel()
        exact, tabulated = (
            np.r_[self.value.low.min(), interior, high],
            self.compute_bids(win_probabilities, 0.0)[0],
        )
        lower, upper = np.minimum(exact, tabulated)[:-1], np.maximum(exact, tabulated)[1:]
        # A sale at reserve r can differ only in the cells with lower < r ≤ upper, and then costs r.
        overlaps = np.searchsorted(np.sort(lower), upper) - np.searchsorted(np.sort(upper), upper)
        sale_error = float((upper * overlaps).max()) / cell_count
        second_cdf = highest_cdf + bidders * win_probabilities * (1 - levels)
        revenue_error, welfare_error = (
            sale_error + float(np.diff(cdf) @ (upper - lower)) for cdf in (second_cdf, highest_cdf)
        )
        return revenue_error, welfare_error, float(overlaps.max()) / cell_count

    def _interpolate_table(self, win_probabilities: Floats) -> tuple[Floats, Floats]:
        position = (np.log(win_probabilities / (1 - win_probabilities)) + self.LOG_ODDS) * (
            self.CELL_COUNT / (2 * self.LOG_ODDS)
        )
        cells = np.minimum(position.astype(np.int64), self.CELL_COUNT - 1)
        start, step = self.values[cells], win_probabilities - self.win_probabilities[cells]
        values = np.clip(start + self.slopes[cells] * step, self.values[0], self.values[-1])
        return values, self.integrals[cells] + step * (start + values) / 2
