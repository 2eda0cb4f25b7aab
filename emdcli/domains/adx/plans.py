"""Each agent's bids under each strategy. Plans do not depend on the profile."""

from typing import NamedTuple

import numpy as np

from emdcli.domains.adx.bits import clear_lowest_bit, find_lowest_bit
from emdcli.domains.adx.population import TOLERANCE, Population
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.jit import jit_inline


class Campaigns(NamedTuple):
    """One market's campaigns, by agent."""

    matches: Ints
    target: Ints
    reach: Ints
    value: Floats
    by_value: Ints
    """The agents, from the highest value to the lowest."""

    @classmethod
    def create_empty(cls, agent_count: int) -> Campaigns:
        matches, target, reach, by_value = np.zeros((4, agent_count), np.int64)
        return cls(matches, target, reach, np.zeros(agent_count), by_value)


class BidPlan(NamedTuple):
    """One strategy's plan; or all strategies' plans, along a first axis."""

    segments: Ints
    """(agents): the bitset of segments that each agent bids on."""
    quotas: Floats
    """(agents, segments): the spending limit divided by the bid. Stale outside `segments`."""
    prices: Floats
    """(segments)"""

    @classmethod
    def create_empty(cls, strategies: int, agent_count: int, segments: int) -> BidPlan:
        return cls(
            np.zeros((strategies, agent_count), np.int64),
            np.zeros((strategies, agent_count, segments)),
            np.zeros((strategies, segments)),
        )


@jit_inline
def read_campaigns(campaigns: Campaigns, population: Population, targets: Ints, values: Floats) -> None:
    for agent in range(len(targets)):
        campaigns.matches[agent] = population.matches[targets[agent]]
        campaigns.target[agent] = targets[agent]
        campaigns.reach[agent] = population.reach[targets[agent]]
        campaigns.value[agent] = values[agent]
        rank = 0
        for other in range(len(targets)):
            rank += (values[other] > values[agent]) | ((values[other] == values[agent]) & (other < agent))
        campaigns.by_value[rank] = agent


@jit_inline
def price_at_reserves(prices: Floats, reserves: Floats) -> None:
    for segment in range(len(prices)):
        prices[segment] = reserves[segment]


@jit_inline
def raise_to_second_values(prices: Floats, campaigns: Campaigns) -> None:
    """The waterfall's prices: the second highest value among the campaigns that match each segment."""
    matched_once = matched_twice = 0
    for agent in campaigns.by_value:
        second_here = campaigns.matches[agent] & matched_once & ~matched_twice
        matched_once |= campaigns.matches[agent]
        matched_twice |= second_here
        while second_here:
            segment, second_here = find_lowest_bit(second_here), clear_lowest_bit(second_here)
            prices[segment] = max(prices[segment], campaigns.value[agent])


@jit_inline
def allocate_users(
    plan: BidPlan, campaigns: Campaigns, ranks: Floats, supply: Ints, remaining_count: Ints
) -> None:
    """Serve campaigns by falling value: in full and within budget at `plan.prices`, or not at all."""
    for segment in range(len(supply)):
        remaining_count[segment] = supply[segment]
    for agent in campaigns.by_value:
        required_count, untried = campaigns.reach[agent], campaigns.matches[agent]
        budget = required_count * campaigns.value[agent] + TOLERANCE
        chosen = 0
        while required_count > 0 and untried:
            segment = _find_lowest_ranked(untried, ranks)
            untried ^= 1 << segment
            allocated_count = min(required_count, remaining_count[segment])
            plan.quotas[agent, segment] = allocated_count
            chosen |= (allocated_count > 0) << segment
            required_count -= allocated_count
            budget -= allocated_count * plan.prices[segment]
        chosen *= (required_count == 0) & (budget >= 0)
        plan.segments[agent] = chosen
        while chosen:
            segment, chosen = find_lowest_bit(chosen), clear_lowest_bit(chosen)
            remaining_count[segment] -= int(plan.quotas[agent, segment])


@jit_inline
def _find_lowest_ranked(segments: int, ranks: Floats) -> int:
    """The later segment wins a tie."""
    best, others = find_lowest_bit(segments), clear_lowest_bit(segments)
    while others:
        segment, others = find_lowest_bit(others), clear_lowest_bit(others)
        best = segment if ranks[segment] <= ranks[best] else best
    return best


@jit_inline
def spread_by_share(
    plan: BidPlan, campaigns: Campaigns, value_weight: float, population: Population, reserves: Floats
) -> None:
    """Divide each reach among its segments by share, and keep those where the bid could win a user."""
    for agent in range(len(campaigns.reach)):
        chosen, matches, bid = 0, campaigns.matches[agent], value_weight * campaigns.value[agent]
        users_per_share = campaigns.reach[agent] / population.matched_share[campaigns.target[agent]]
        while matches:
            segment, matches = find_lowest_bit(matches), clear_lowest_bit(matches)
            quota = users_per_share * population.shares[segment]
            plan.quotas[agent, segment] = quota
            chosen |= ((bid >= reserves[segment] - TOLERANCE) & (quota * bid >= bid - TOLERANCE)) << segment
        plan.segments[agent] = chosen
