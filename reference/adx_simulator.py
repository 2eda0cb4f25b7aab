"""A direct, unoptimized ad exchange simulator: one auction per user, with PuLP for the Walrasian prices."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import pulp

from emdcli.domains.adx.domain import AdExchange

type Allocation = list[list[int]]
"""User counts by campaign and segment."""
type Plan = tuple[Allocation, list[float]]
type Offer = dict[int, tuple[float, float]]
"""An agent's (bid, spending limit) by segment."""

TOLERANCE = 1e-9


@dataclass
class Campaign:
    matches: list[int]
    reach: int
    budget: float

    @property
    def value(self) -> float:
        return self.budget / self.reach

    def compute_utility(self, user_count: int) -> float:
        return (
            self.budget
            * 2
            / 4.08577
            * (math.atan(4.08577 * user_count / self.reach - 3.08577) + math.atan(3.08577))
        )


class ReferenceExchange:
    def __init__(
        self, config: AdExchange, reserves: Sequence[float], solver: pulp.LpSolver | None = None
    ) -> None:
        self.config, self.reserves = config, reserves
        self.solver = solver or pulp.HiGHS(msg=False)
        self.segments = list(itertools.product(*config.attributes))
        self.shares = [share / sum(config.shares) for share in config.shares]
        self.supply = [math.ceil(config.users * share - TOLERANCE) for share in self.shares]

    def create_campaign(self, matches: list[int], value: float) -> Campaign:
        expected_count = self.config.users * sum(self.shares[i] for i in matches) / self.config.agents
        reach = math.ceil(expected_count - TOLERANCE)
        return Campaign(matches, reach, reach * value)

    def find_matching_segments(self, target: Sequence[str]) -> list[int]:
        return [i for i, segment in enumerate(self.segments) if set(target) <= set(segment)]

    def sample_market(self, rng: Random) -> tuple[list[Campaign], list[int]]:
        """Return the campaigns, and the segment of each user."""
        targets = [
            target
            for size in (2, 3)
            for attributes in itertools.combinations(self.config.attributes, size)
            for target in itertools.product(*attributes)
        ]
        campaigns = [
            self.create_campaign(
                self.find_matching_segments(rng.choice(targets)), 0.5 + rng.betavariate(10, 10)
            )
            for _ in range(self.config.agents)
        ]
        return campaigns, rng.choices(range(len(self.shares)), self.shares, k=self.config.users)

    def allocate_greedily(
        self, campaigns: list[Campaign], order: Callable[[int], Any], costs: Sequence[float]
    ) -> Allocation:
        remaining = list(self.supply)
        allocation = [[0] * len(remaining) for _ in campaigns]
        for j in sorted(range(len(campaigns)), key=lambda j: -campaigns[j].value):
            campaign, taken = campaigns[j], [0] * len(remaining)
            for i in sorted(campaign.matches, key=order):
                taken[i] = min(remaining[i], campaign.reach - sum(taken))
            cost = sum(x * price for x, price in zip(taken, costs, strict=True))
            if sum(taken) == campaign.reach and cost <= campaign.budget + TOLERANCE:
                allocation[j] = taken
                remaining = [users - x for users, x in zip(remaining, taken, strict=True)]
        return allocation

    def list_envy_constraints(
        self, campaigns: list[Campaign], allocation: Allocation
    ) -> list[tuple[int, int]]:
        return [
            (i, k)
            for campaign, x in zip(campaigns, allocation, strict=True)
            for i, k in itertools.permutations(campaign.matches, 2)
            if x[i] > 0 and x[k] < self.supply[k]
        ]

    def solve_walrasian_prices(self, campaigns: list[Campaign], allocation: Allocation) -> list[float]:
        if not any(map(any, allocation)):
            return list(self.reserves)
        program = pulp.LpProblem("prices", pulp.LpMaximize)
        prices = [program.add_variable(f"p{i}", reserve) for i, reserve in enumerate(self.reserves)]
        envy_constraints = self.list_envy_constraints(campaigns, allocation)
        slacks = [program.add_variable(f"a{n}", 0) for n in range(len(envy_constraints))]
        program += pulp.lpSum(pulp.lpDot(x, prices) for x in allocation) - pulp.lpSum(slacks)
        for campaign, x in zip(campaigns, allocation, strict=True):
            if any(x):
                program += pulp.lpDot(x, prices) <= campaign.budget
        for (i, k), slack in zip(envy_constraints, slacks, strict=True):
            program += prices[i] <= prices[k] + slack
        status = program.solve(self.solver).status
        assert status == pulp.LpSolveStatus.Optimal
        return [price.value() or 0.0 for price in prices]

    def compute_walrasian_objective(
        self, campaigns: list[Campaign], allocation: Allocation, prices: Sequence[float]
    ) -> float:
        """Return the LP's objective at `prices`, which must be feasible. Unsold segments cost infinity."""
        sold = [sum(column) for column in zip(*allocation, strict=True)]
        assert all(p >= r - 1e-7 for p, r, x in zip(prices, self.reserves, sold, strict=True) if x)
        costs = [sum(x * p for x, p in zip(row, prices, strict=True)) for row in allocation]
        assert all(cost <= campaign.budget + 1e-7 for cost, campaign in zip(costs, campaigns, strict=True))
        envy_constraints = self.list_envy_constraints(campaigns, allocation)
        return sum(costs) - sum(max(0, prices[i] - prices[k]) for i, k in envy_constraints if sold[k])

    def compute_plan(self, strategy: str, campaigns: list[Campaign]) -> Plan:
        """Return an allocation and a price per segment."""
        if strategy == "wf":
            prices = []
            for i, reserve in enumerate(self.reserves):
                values = sorted(campaign.value for campaign in campaigns if i in campaign.matches)
                prices.append(max(reserve, values[-2]) if len(values) > 1 else reserve)
            return self.allocate_greedily(campaigns, lambda i: (prices[i], -i), prices), prices
        orders: dict[str, Callable[[int], Any]] = {
            "we": lambda i: (-self.reserves[i], -self.supply[i]),
            "we_supply": lambda i: -self.supply[i],
        }
        allocation = self.allocate_greedily(campaigns, orders[strategy], self.reserves)
        return allocation, self.solve_walrasian_prices(campaigns, allocation)

    def compute_offers(
        self, strategy: str, campaigns: list[Campaign], plan: Plan | None = None
    ) -> list[Offer]:
        """Return each agent's offer under `strategy`."""
        if strategy in ("truthful", "shade"):
            bid_fraction = self.config.shade if strategy == "shade" else 1.0
            return [self.compute_value_offer(campaign, bid_fraction) for campaign in campaigns]
        allocation, prices = plan or self.compute_plan(strategy, campaigns)
        return [
            {i: (p, x[i] * p if p else campaign.budget) for i, p in enumerate(prices) if x[i]}
            for campaign, x in zip(campaigns, allocation, strict=True)
        ]

    def compute_value_offer(self, campaign: Campaign, bid_fraction: float) -> Offer:
        matched = sum(self.shares[i] for i in campaign.matches)
        return {
            i: (bid_fraction * campaign.value, bid_fraction * campaign.budget * self.shares[i] / matched)
            for i in campaign.matches
        }

    def run_auctions(
        self, offers: list[Offer], users: list[int], rng: Random
    ) -> tuple[list[int], list[float]]:
        """Return each agent's count of users won, and its spend."""
        won, spent = [0] * len(offers), [dict.fromkeys(offer, 0.0) for offer in offers]
        for i in users:
            bids = {
                j: offer[i][0]
                for j, offer in enumerate(offers)
                if i in offer
                and offer[i][0] >= self.reserves[i] - TOLERANCE
                and offer[i][1] - spent[j][i] >= offer[i][0] - TOLERANCE
            }
            if bids:
                winner = rng.choice([j for j, bid in bids.items() if bid >= max(bids.values()) - TOLERANCE])
                won[winner] += 1
                spent[winner][i] += max([self.reserves[i]] + [bid for j, bid in bids.items() if j != winner])
        return won, [sum(by_segment.values()) for by_segment in spent]

    def play_profile(
        self,
        campaigns: list[Campaign],
        users: list[int],
        offers: list[list[Offer]],
        profile: Sequence[int],
        rng: Random,
    ) -> list[float]:
        """Return the revenue, then each strategy's mean utility. `offers` is indexed by strategy."""
        choices = [strategy for strategy, players in enumerate(profile) for _ in range(players)]
        won, spent = self.run_auctions(
            [offers[strategy][j] for j, strategy in enumerate(choices)], users, rng
        )
        utilities = [0.0] * len(profile)
        for j, strategy in enumerate(choices):
            utilities[strategy] += (campaigns[j].compute_utility(won[j]) - spent[j]) / profile[strategy]
        return [sum(spent), *utilities]

    def simulate_market(self, profiles: Sequence[Sequence[int]], rng: Random) -> list[list[float]]:
        """Sample one market, plan it once, and play it under each of `profiles`."""
        campaigns, users = self.sample_market(rng)
        offers = [self.compute_offers(strategy, campaigns) for strategy in self.config.strategies]
        return [self.play_profile(campaigns, users, offers, profile, rng) for profile in profiles]


def extract_allocation(plans: Any, strategy: int) -> Allocation:
    """Convert the compiled planner's allocation for the index `strategy` to an `Allocation`."""
    return [
        [int(quota) * (segments >> i & 1) for i, quota in enumerate(quotas)]
        for segments, quotas in zip(plans.segments[strategy].tolist(), plans.quotas[strategy], strict=True)
    ]
