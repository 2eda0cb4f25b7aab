"""Walrasian prices for a given allocation x.

They maximise Σ xᵢⱼ pᵢ − Σ wᵢₖ max(0, pᵢ − pₖ) within the budgets and above the reserves. The *envy* wᵢₖ
counts the campaigns that were given users in segment i and could take more of k. An unallocated
segment can have an arbitrarily high price, so it is omitted.
"""

from typing import NamedTuple

import numpy as np

from emdcli.domains.adx.bits import clear_lowest_bit, count_bits, find_lowest_bit, has_bit
from emdcli.domains.adx.plans import BidPlan, Campaigns
from emdcli.domains.adx.simplex import Tableau, clear_tableau, maximise_tableau
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.jit import jit_inline


class WalrasianLp(NamedTuple):
    sold: Floats
    ceiling: Floats
    column: Ints
    """By segment: the allocated users, the minimum value among its buyers, and its variable."""
    segment: Ints
    """By variable."""
    envy: Floats
    """(segments, segments), and all 0 between calls."""
    pairs: Ints
    """(pairs, 2): segments with envy in either direction."""
    tableau: Tableau

    @classmethod
    def create_empty(cls, agent_count: int, segments: int) -> WalrasianLp:
        pairs = segments * (segments - 1) // 2
        return cls(
            sold=np.zeros(segments),
            ceiling=np.zeros(segments),
            column=np.zeros(segments, np.int64),
            segment=np.zeros(1 + segments, np.int64),
            envy=np.zeros((segments, segments)),
            pairs=np.zeros((pairs + 1, 2), np.int64),
            tableau=Tableau.create_empty(1 + agent_count + pairs, 1 + segments + pairs),
        )


@jit_inline
def raise_to_walrasian(plan: BidPlan, campaigns: Campaigns, supply: Ints, program: WalrasianLp) -> None:
    """Raise `plan.prices` from the reserves. The program's variables are the amounts to raise them by."""
    used, coupled = _accumulate_sales(plan, campaigns, program)
    unpriced = _price_uncoupled_segments(plan, campaigns, program, used, coupled)
    if not unpriced:
        return
    variable_count = _number_variables(program, unpriced)
    pairs = _count_envy(plan, campaigns, supply, program, used, unpriced)
    budget_count = 0
    for segments in plan.segments:
        budget_count += (segments & unpriced) != 0
    row_count, column_count = 1 + budget_count + pairs, 1 + variable_count + pairs
    clear_tableau(program.tableau, row_count, column_count)
    _write_budgets(plan, campaigns, program, unpriced)
    for pair in range(pairs):
        _write_envy(plan.prices, program, unpriced, pair, 1 + budget_count + pair, 1 + variable_count + pair)
    maximise_tableau(program.tableau, row_count, column_count)
    for row in range(1, row_count):
        variable = program.tableau.row_variables[row]
        if 1 <= variable <= variable_count:
            plan.prices[program.segment[variable]] += max(program.tableau.cells[row, 0], 0.0)


@jit_inline
def _accumulate_sales(plan: BidPlan, campaigns: Campaigns, program: WalrasianLp) -> tuple[int, int]:
    """Return bitsets of the allocated segments, and of those that share a budget with another."""
    for segment in range(len(program.sold)):
        program.sold[segment], program.ceiling[segment] = 0.0, np.inf
    used = coupled = 0
    for agent in range(len(plan.segments)):
        segments = plan.segments[agent]
        used |= segments
        coupled |= segments if clear_lowest_bit(segments) else 0
        while segments:
            segment, segments = find_lowest_bit(segments), clear_lowest_bit(segments)
            program.sold[segment] += plan.quotas[agent, segment]
            program.ceiling[segment] = min(program.ceiling[segment], campaigns.value[agent])
    return used, coupled


@jit_inline
def _price_uncoupled_segments(
    plan: BidPlan, campaigns: Campaigns, program: WalrasianLp, used: int, coupled: int
) -> int:
    """Price each uncoupled segment at its ceiling if sales outweigh envy. Return the others."""
    unpriced, uncoupled = coupled, used & ~coupled
    while uncoupled:
        segment, uncoupled = find_lowest_bit(uncoupled), clear_lowest_bit(uncoupled)
        max_envy = 0
        for agent in range(len(plan.segments)):
            max_envy += has_bit(plan.segments[agent], segment) * (
                count_bits(campaigns.matches[agent] & used) - 1
            )
        if program.sold[segment] >= max_envy:
            plan.prices[segment] = max(plan.prices[segment], program.ceiling[segment])
        else:
            unpriced |= 1 << segment
    return unpriced


@jit_inline
def _number_variables(program: WalrasianLp, unpriced: int) -> int:
    variable_count = 0
    while unpriced:
        segment, unpriced = find_lowest_bit(unpriced), clear_lowest_bit(unpriced)
        variable_count += 1
        program.column[segment], program.segment[variable_count] = variable_count, segment
    return variable_count


@jit_inline
def _count_envy(
    plan: BidPlan, campaigns: Campaigns, supply: Ints, program: WalrasianLp, used: int, unpriced: int
) -> int:
    pairs = 0
    for agent in range(len(plan.segments)):
        own = plan.segments[agent]
        while own:
            i, own = find_lowest_bit(own), clear_lowest_bit(own)
            others = campaigns.matches[agent] & (used if has_bit(unpriced, i) else unpriced) & ~(1 << i)
            while others:
                k, others = find_lowest_bit(others), clear_lowest_bit(others)
                if has_bit(plan.segments[agent], k) * plan.quotas[agent, k] < supply[k]:
                    program.pairs[pairs, 0], program.pairs[pairs, 1] = i, k
                    pairs += program.envy[i, k] + program.envy[k, i] == 0
                    program.envy[i, k] += 1
    return pairs


@jit_inline
def _write_budgets(plan: BidPlan, campaigns: Campaigns, program: WalrasianLp, unpriced: int) -> None:
    """Write a budget row per buyer of unpriced segments, and add its spend to the objective."""
    cells, row = program.tableau.cells, 0
    for agent in range(len(plan.segments)):
        segments = plan.segments[agent] & unpriced
        if segments:
            row += 1
            cells[row, 0] = campaigns.reach[agent] * campaigns.value[agent]
        while segments:
            segment, segments = find_lowest_bit(segments), clear_lowest_bit(segments)
            quota = plan.quotas[agent, segment]
            cells[row, program.column[segment]] = quota
            cells[row, 0] -= quota * plan.prices[segment]
            cells[0, program.column[segment]] -= quota


@jit_inline
def _write_envy(
    prices: Floats, program: WalrasianLp, unpriced: int, pair: int, row: int, column: int
) -> None:
    """With d = p_high − p_low, the pair costs w d + (w + w′) max(0, −d), and its row is feasible."""
    cells, envy = program.tableau.cells, program.envy
    expensive, cheap = program.pairs[pair, 0], program.pairs[pair, 1]
    if prices[expensive] < prices[cheap]:
        expensive, cheap = cheap, expensive
    cells[row, 0], cells[row, column] = prices[expensive] - prices[cheap], -1.0
    cells[0, column] = envy[expensive, cheap] + envy[cheap, expensive]
    for segment, sign in ((expensive, 1.0), (cheap, -1.0)):
        if has_bit(unpriced, segment):
            cells[row, program.column[segment]] = -sign
            cells[0, program.column[segment]] += sign * envy[expensive, cheap]
    envy[expensive, cheap] = envy[cheap, expensive] = 0.0
