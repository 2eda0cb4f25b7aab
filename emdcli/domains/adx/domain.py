"""The ad exchange as a simulated game. θ is one reserve per segment."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from emdcli.domains.adx.population import (
    MAX_SEGMENTS,
    MAX_VALUATION_RATIO,
    MAX_VALUE,
    MIN_VALUE,
    build_population,
    list_segments,
)
from emdcli.domains.adx.strategies import KINDS, encode_strategies
from emdcli.games.design_space import DesignSpace, Parameter, Theta
from emdcli.games.roles import RoleStructure
from emdcli.games.simulated_game import GameSpec, Metric, OptionalMetricsGame, Samples
from emdcli.runtime.arrays import Ints
from emdcli.runtime.errors import require_choice, require_input
from emdcli.runtime.random_streams import StreamSlice
from emdcli.statistics.intervals import Range
lazy from emdcli.domains.adx.markets import Markets, create_market_sampler
lazy from emdcli.domains.adx.plans import BidPlan
lazy from emdcli.domains.adx.play import Rules, simulate_markets

MAX_USERS = 100_000
MAX_AGENTS = 1000
MAX_CHUNK_SIZE = 4000
"""Not a power of two, which would put all rows of the samples in one cache set."""
NUMBERS_PER_CHUNK = 2_000_000


@dataclass(kw_only=True)
class AdExchange(OptionalMetricsGame):
    """The ad exchange of Areyan Viqueira et al. (2019). Its fields are the keys of `domain=adx`."""

    users: int = 500
    agents: int = 4
    attributes: list[Any] = field(
        default_factory=lambda: [["male", "female"], ["young", "old"], ["high", "low"]]
    )
    shares: list[float] = field(default_factory=lambda: [517, 1836, 808, 1795, 256, 1980, 407, 2401])
    strategies: list[str] = field(default_factory=lambda: ["we", "wf"])
    shade: float = 0.8
    objective: str = "revenue"

    def __post_init__(self) -> None:
        self._check_market()
        self._check_strategies()
        self.population = build_population(self.users, self.agents, self.attributes, self.shares)
        # No strategy's limits add up to more than its budget.
        budget = MAX_VALUE * int(self.population.reach.max())
        max_valuation = math.ceil(10 * MAX_VALUATION_RATIO * budget) / 10
        reserves = (
            Parameter("_".join(map(str, segment)), MIN_VALUE, MAX_VALUE, allowed=(0.0, math.inf))
            for segment in list_segments(self.attributes)
        )
        profiles = math.comb(self.agents + len(self.strategies) - 1, self.agents)
        numbers_per_draw = profiles * (1 + len(self.strategies)) + 2 * self.agents
        metrics = {
            "revenue": Metric("revenue", Range(0.0, self.agents * budget)),
            "welfare": Metric("welfare", Range(0.0, self.agents * max_valuation)),
            "fill_rate": Metric("fill_rate", Range(0.0, 1.0)),
        }
        self.spec = GameSpec(
            players=RoleStructure.create_symmetric(self.agents, self.strategies),
            space=DesignSpace(tuple(reserves)),
            objective_range=metrics.pop(self.objective).bounds,
            utility_range=Range(-budget, max_valuation),
            objective=self.objective,
            chunk_size=max(1, min(MAX_CHUNK_SIZE, NUMBERS_PER_CHUNK // numbers_per_draw)),
        )
        self._metrics = tuple(metrics.values())

    def enable_metrics(self) -> AdExchange:
        game = copy.copy(self)
        game.spec = replace(self.spec, metrics=self._metrics)
        return game

    def simulate(self, theta: Theta, profiles: Ints, draws: StreamSlice) -> Samples:
        samples, _ = self.play_markets(theta, profiles, self.sample_markets(draws))
        return samples

    def count_available_samples(self, theta: Theta, held_out: bool) -> None:
        return None

    def sample_markets(self, draws: StreamSlice) -> Markets:
        return self._market_sampler(draws)

    def play_markets(self, theta: Theta, profiles: Ints, markets: Markets) -> tuple[Samples, BidPlan]:
        """Return the samples of `profiles` on `markets`, and the strategies' plans for the last market."""
        reserves = np.array(theta, dtype=np.float64) + 0.0  # Turns -0.0, which divides badly, into 0.0.
        # Compiled code checks no index.
        require_input(
            reserves.shape == (len(self.shares),) and np.all((reserves >= 0) & np.isfinite(reserves)),
            f"θ must be {len(self.shares)} reserves, none negative; got {theta}",
        )
        require_input(
            profiles.shape[1:] == (len(self.strategies),)
            and np.all(profiles >= 0)
            and np.all(profiles.sum(axis=1) == self.agents),
            f"each profile must divide {self.agents} agents among {len(self.strategies)} strategies",
        )
        strategies = encode_strategies(reserves, self.strategies, self.population.supply, self.shade)
        rules = Rules(self.population, strategies, reserves, self.objective == "welfare")
        return simulate_markets(rules, profiles, markets, bool(self.spec.metrics))

    @cached_property
    def _market_sampler(self) -> Callable[[StreamSlice], Markets]:
        return create_market_sampler(self.population, self.spec.chunk_size)

    def _check_market(self) -> None:
        for key, count, maximum in (("users", self.users, MAX_USERS), ("agents", self.agents, MAX_AGENTS)):
            require_input(1 <= count <= maximum, f"domain.{key} must be from 1 to {maximum:,}; got {count}")
        require_input(
            self.attributes and all(map(_is_value_list, self.attributes)),
            f"domain.attributes must be lists of two or more different values, "
            f"such as [[male,female],[young,old]]; got {self.attributes}",
        )
        count = math.prod(map(len, self.attributes))
        require_input(
            count <= MAX_SEGMENTS, f"domain.attributes makes {count} segments; the limit is {MAX_SEGMENTS}"
        )
        require_input(
            len(self.shares) == count and all(0 < share < math.inf for share in self.shares),
            f"domain.shares must be {count} numbers above 0, one per segment; got {self.shares}",
        )

    def _check_strategies(self) -> None:
        require_input(
            0 < len(self.strategies) == len(set(self.strategies)),
            f"domain.strategies must name at least one strategy, and none twice; got {self.strategies}",
        )
        for name in self.strategies:
            require_choice("each of domain.strategies", name, KINDS)
        require_input(0 < self.shade <= 1, f"domain.shade must be above 0 and at most 1; got {self.shade}")
        require_choice("domain.objective", self.objective, ("revenue", "welfare"))


def _is_value_list(values: object) -> bool:
    return isinstance(values, list) and None not in values and 2 <= len(values) == len(set(map(str, values)))
