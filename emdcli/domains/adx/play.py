"""Simulation of every strategy profile on every market."""

from typing import NamedTuple

import numpy as np

from emdcli.domains.adx.auctions import OrderBook, place_bid, sell_segment
from emdcli.domains.adx.bits import clear_lowest_bit, find_lowest_bit, has_bit
from emdcli.domains.adx.markets import KERNEL_DESCRIPTION, Markets
from emdcli.domains.adx.plans import (
    BidPlan,
    Campaigns,
    allocate_users,
    price_at_reserves,
    raise_to_second_values,
    read_campaigns,
    spread_by_share,
)
from emdcli.domains.adx.population import Population
from emdcli.domains.adx.strategies import BY_VALUE, WALRASIAN, WATERFALL, Strategies
from emdcli.domains.adx.walrasian import WalrasianLp, raise_to_walrasian
from emdcli.games.simulated_game import Samples
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.jit import jit_inline, jit_kernel


class Rules(NamedTuple):
    population: Population
    strategies: Strategies
    reserves: Floats
    welfare: bool
    """Whether the objective is welfare, and not revenue."""


class Outputs(NamedTuple):
    """The arrays of `Samples`, as the kernel writes them."""

    objective: Floats
    utilities: Floats
    totals: Floats
    """(3, profiles, markets): revenue, welfare and users sold. Empty unless the run has metrics."""


class Workspace(NamedTuple):
    """Preallocated buffers, so that compiled code allocates nothing."""

    campaigns: Campaigns
    plans: BidPlan
    remaining_count: Ints
    program: WalrasianLp
    book: OrderBook
    won: Ints
    spent: Floats
    """(segments, agents), in the profile played last. Stale where the agent made no bid."""

    @classmethod
    def create_empty(cls, strategies: int, agent_count: int, segments: int) -> Workspace:
        return cls(
            Campaigns.create_empty(agent_count),
            BidPlan.create_empty(strategies, agent_count, segments),
            np.zeros(segments, np.int64),
            WalrasianLp.create_empty(agent_count, segments),
            OrderBook.create_empty(agent_count),
            np.zeros((segments, agent_count), np.int64),
            np.zeros((segments, agent_count)),
        )


def simulate_markets(
    rules: Rules, profiles: Ints, markets: Markets, has_metrics: bool = False
) -> tuple[Samples, BidPlan]:
    """Return the samples of `profiles` (profiles, strategies), and the plans for the last market."""
    count, agent_count = markets.targets.shape
    # Campaigns are exchangeable, so the first agents may as well play the first strategy, and so on.
    choices = (profiles.cumsum(axis=1)[:, None] <= np.arange(agent_count)[:, None]).sum(axis=2)
    weights = 1 / np.take_along_axis(profiles, choices, axis=1)
    workspace = Workspace.create_empty(profiles.shape[1], agent_count, len(rules.reserves))
    outputs = Outputs(
        np.empty((len(profiles), count)),
        np.zeros((*profiles.shape, count)),
        np.zeros((3 * has_metrics, len(profiles), count)),
    )
    _simulate_markets(
        rules, np.ascontiguousarray(choices), np.ascontiguousarray(weights), markets, workspace, outputs
    )
    metrics = None
    if has_metrics:
        revenue, welfare, sold_counts = outputs.totals
        fill_rate = sold_counts / markets.arrivals.sum(axis=1)
        metrics = {"revenue": revenue, "welfare": welfare, "fill_rate": fill_rate}
    return Samples(outputs.objective, outputs.utilities, metrics), workspace.plans


@jit_kernel(KERNEL_DESCRIPTION)
def _simulate_markets(
    rules: Rules, choices: Ints, weights: Floats, markets: Markets, workspace: Workspace, outputs: Outputs
) -> None:
    """`choices` and `weights` are (profiles, agents): a strategy, and 1 over its number of players.

    Compile time grows with the depth of calls and the number of arrays passed, so both are kept small.
    """
    population, strategies, reserves, is_welfare = rules
    campaigns, plans, remaining_count, program, book, won, spent = workspace
    for market in range(len(markets.tie_seeds)):
        read_campaigns(campaigns, population, markets.targets[market], markets.values[market])
        for strategy in range(len(strategies.kinds)):
            plan = BidPlan(plans.segments[strategy], plans.quotas[strategy], plans.prices[strategy])
            kind = strategies.kinds[strategy]
            if kind == BY_VALUE:
                spread_by_share(plan, campaigns, strategies.value_weights[strategy], population, reserves)
                continue
            price_at_reserves(plan.prices, reserves)
            if kind == WATERFALL:
                raise_to_second_values(plan.prices, campaigns)
            ranks = plan.prices if kind == WATERFALL else strategies.ranks[strategy]
            allocate_users(plan, campaigns, ranks, population.supply, remaining_count)
            if kind == WALRASIAN:
                raise_to_walrasian(plan, campaigns, population.supply, program)
        for profile in range(len(choices)):
            agent_strategies = choices[profile]
            segments = _find_changed_segments(plans.segments, choices, profile)
            while segments:
                segment, segments = find_lowest_bit(segments), clear_lowest_bit(segments)
                bid_count = _collect_bids(
                    book, plans, campaigns.value, strategies.value_weights, agent_strategies, segment
                )
                # Seeded by market and segment alone, so that no profile's outcome depends on another's.
                book.tie_rng_state[0] = markets.tie_seeds[market] + np.uint64(segment)
                users = markets.arrivals[market, segment]
                sell_segment(book, bid_count, users, reserves[segment], won[segment], spent[segment])
            objective = 0.0
            for agent in range(len(agent_strategies)):
                strategy = agent_strategies[agent]
                users, spend = _sum_purchases(won, spent, agent, plans.segments[strategy, agent])
                valuation = campaigns.value[agent] * population.valuations[campaigns.target[agent], users]
                objective += valuation if is_welfare else spend
                if len(outputs.totals):
                    outputs.totals[0, profile, market] += spend
                    outputs.totals[1, profile, market] += valuation
                    outputs.totals[2, profile, market] += users
                outputs.utilities[profile, strategy, market] += (valuation - spend) * weights[profile, agent]
            outputs.objective[profile, market] = objective


@jit_inline
def _find_changed_segments(bids_on: Ints, choices: Ints, profile: int) -> int:
    """Return the bitset of segments whose bids differ from the previous profile's."""
    changed = 0
    for agent in range(choices.shape[1]):
        current, previous = choices[profile, agent], choices[max(profile - 1, 0), agent]
        if profile == 0 or current != previous:
            changed |= bids_on[current, agent] | bids_on[previous, agent]
    return changed


@jit_inline
def _collect_bids(
    book: OrderBook,
    plans: BidPlan,
    values: Floats,
    value_weights: Floats,
    agent_strategies: Ints,
    segment: int,
) -> int:
    count = 0
    for agent in range(len(agent_strategies)):
        book.agent_indices[count] = agent
        count += has_bit(plans.segments[agent_strategies[agent], agent], segment)
    for index in range(count):
        agent = book.agent_indices[index]
        strategy = agent_strategies[agent]
        bid = plans.prices[strategy, segment] + value_weights[strategy] * values[agent]
        place_bid(book, index, agent, bid, plans.quotas[strategy, agent, segment])
    return count


@jit_inline
def _sum_purchases(won: Ints, spent: Floats, agent: int, segments: int) -> tuple[int, float]:
    """Return the number of users that `agent` won in the bitset `segments`, and its payment."""
    users, spend = 0, 0.0
    while segments:
        segment, segments = find_lowest_bit(segments), clear_lowest_bit(segments)
        users += won[segment, agent]
        spend += spent[segment, agent]
    return users, spend
