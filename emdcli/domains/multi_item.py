"""n bidders and m items: a setting for searches over auctions, and a game for searches over reserves."""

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
from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.demand import get_demand_type, validate_demand
from emdcli.mechanisms.objective import Objective
from emdcli.mechanisms.second_price import compute_second_price_outcome
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import require_at_least, require_input
from emdcli.runtime.random_streams import StreamSlice
from emdcli.statistics.intervals import Range
from emdcli.values.base import ValueDistributionConfig
from emdcli.values.uniform import UniformValues

VALUES_PER_CHUNK = 2**16


@dataclass(kw_only=True)
class MultiItem(CappedGame, OptionalMetricsGame):
    """As a game, each item is sold at the second price, θ holds their reserves, and all bid truthfully."""

    bidders: int = 2
    items: int = 2
    demand: str = "additive"
    k: int | None = None
    objective: str = "revenue"
    welfare_weight: float = 0.0
    values: ValueDistributionConfig = field(default_factory=UniformValues)

    _has_metrics = False

    def __post_init__(self) -> None:
        max_item_count, _ = validate_demand(
            self.bidders, self.items, self.demand, 1 if self.k is None else self.k
        )
        self.objective_weights = Objective.from_config(self.objective, self.welfare_weight)
        self.demand_type = get_demand_type(self.demand)
        require_input(
            self.k is None or self.demand_type.has_k_option,
            f"domain.k has no use with domain.demand={self.demand}; it goes with at_most or exactly",
        )
        require_at_least("values.bundle", self.values.bundle, 0)
        require_input(
            self.values.bundle == 0 or (self.demand_type.has_bundles and self.items > 1),
            "values.bundle has no use here; it goes with domain.demand=combinatorial and two or more items",
        )
        self.item_values = self.values.build_distribution(self.bidders, self.items)
        low = self._add_bundle_terms(self.item_values.low, -1.0)
        high = self._add_bundle_terms(self.item_values.high, 1.0)
        require_input(
            low.min() >= 0,
            f"values.bundle={self.values.bundle:g} could make a bundle worth {low.min():g}; "
            "lower it, or raise the items' lowest values",
        )
        self.shape = AuctionShape(self.bidders, self.items, self.demand, max_item_count, low, high)

    def sample_training_profiles(self, rng: np.random.Generator, count: int) -> Floats:
        return self._sample_bundle_values(self.item_values.sample_training_values(rng, count), rng)

    def draw_profiles(self, draws: StreamSlice) -> Floats:
        bundle_draws = draws.stream.create_substream(1).take_slice(draws.count, draws.start)
        return self._sample_bundle_values(self.item_values.draw_values(draws), bundle_draws.create_rng())

    @property
    def spec(self) -> GameSpec:
        values, shape, objective = self.item_values, self.shape, self.objective_weights
        ranges = zip(values.low.min(0).tolist(), values.high.max(0).tolist(), strict=True)
        reserves = [
            Parameter(f"reserve_{item}", low, high, allowed=(0.0, math.inf))
            for item, (low, high) in enumerate(ranges)
        ]
        metrics = (
            Metric("revenue", Range(0.0, shape.max_welfare), excess=values.bound_capped_revenue()),
            Metric("welfare", Range(0.0, shape.max_welfare), excess=values.bound_capped_welfare()),
            Metric("fill_rate", Range(0.0, 1.0)),
        )
        return GameSpec(
            players=RoleStructure.create_asymmetric([["truthful"]] * self.bidders),
            space=DesignSpace(tuple(reserves)),
            objective_range=Range(0.0, objective.total_weight * shape.max_welfare),
            objective=objective.name,
            utility_range=Range(0.0, shape.max_value),
            chunk_size=VALUES_PER_CHUNK // shape.low.size,
            caveats=(*values.caveats, *values.describe_cap()),
            bias=SimulationBias(
                objective_excess=objective.combine_terms(
                    values.bound_capped_revenue(), values.bound_capped_welfare()
                ),
                utility_excess=values.bound_capped_welfare(),
            ),
            metrics=tuple(
                metric for metric in metrics if self._has_metrics and metric.name != objective.name
            ),
        )

    def simulate(self, theta: Theta, profiles: Ints, draws: StreamSlice) -> Samples:
        self._require_additive()
        values, reserves = self.item_values.draw_values(draws), np.array(theta, dtype=np.float64)
        highest_values, prices = compute_second_price_outcome(values, reserves)
        is_sold = highest_values >= reserves
        is_winner = is_sold[:, None] & (values.argmax(1)[:, None] == np.arange(self.bidders)[:, None])
        utilities = (is_winner * (highest_values - prices)[:, None]).sum(2).T
        objective = (is_sold * self.objective_weights.combine_terms(prices, highest_values)).sum(1)
        shape, metrics = (len(profiles), 1), None
        if self._has_metrics:
            per_sale: dict[str, Floats | float] = {
                "revenue": prices,
                "welfare": highest_values,
                "fill_rate": 1 / self.items,
            }
            metrics = {name: np.tile((is_sold * term).sum(1), shape) for name, term in per_sale.items()}
        return Samples(np.tile(objective, shape), np.tile(utilities, (*shape, 1)), metrics)

    def enable_metrics(self) -> MultiItem:
        game = copy.copy(self)
        game._has_metrics = True
        return game

    def count_available_samples(self, theta: Theta, held_out: bool) -> int | None:
        self._require_additive()
        return self.item_values.count_available_samples(held_out)

    def extend_cap(self, designs: Sequence[Theta]) -> MultiItem:
        reserves = np.array(designs, dtype=np.float64)
        if self.item_values.is_within_cap(reserves):
            return self
        return replace(self, values=self.values.raise_cap(self.item_values, reserves))

    def _require_additive(self) -> None:
        require_input(
            self.demand_type.is_additive,
            "a search over reserves sells each item at the second price, which is truthful only for "
            f"domain.demand=additive; for {self.demand} use search=ama or search=regretnet",
        )

    def _sample_bundle_values(self, item_values: Floats, rng: np.random.Generator) -> Floats:
        if not self.demand_type.has_bundles:
            return item_values
        terms = rng.uniform(-1, 1, (len(item_values), *self.shape.low.shape))
        return self._add_bundle_terms(item_values, terms).clip(self.shape.low, self.shape.high)

    def _add_bundle_terms(self, item_values: Floats, terms: Floats | float) -> Floats:
        if not self.demand_type.has_bundles:
            return item_values
        contents = self.demand_type.build_good_matrix(self.items)
        return item_values @ contents.T + self.values.bundle * terms * (contents.sum(1) > 1)
