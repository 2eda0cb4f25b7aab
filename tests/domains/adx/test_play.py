"""Against the reference simulator."""

import math
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emdcli.domains.adx.domain import AdExchange
from emdcli.domains.adx.markets import Markets
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.runtime.random_streams import RandomStream
from reference.adx_simulator import ReferenceExchange, extract_allocation

STRATEGIES = ["we", "wf", "we_supply", "truthful", "shade"]
PLANNERS = STRATEGIES[:3]


@st.composite
def generate_exchanges(draw):
    """A game, its reserves and a seed. Reserves are often equal or 0, which makes ties."""
    rng = random.Random(draw(st.integers(0, 2**32)))
    sizes = draw(st.sampled_from([(2, 2, 2), (3, 2, 2), (2, 2, 2, 2), (2, 3), (3,)]))
    game = AdExchange(
        users=rng.choice([1, 7, 60, 150, 400]),
        agents=rng.randint(1, 10),
        attributes=[[f"{a}{value}" for value in range(size)] for a, size in zip("abcd", sizes, strict=False)],
        shares=[rng.randint(1, 20) for _ in range(math.prod(sizes))],
        strategies=STRATEGIES,
        shade=rng.choice([0.6, 0.9, 1.0]),
    )
    levels = [0.0, *(rng.uniform(0.2, 1.1) for _ in range(rng.choice([1, 3, 20])))]
    return game, [rng.choice(levels) for _ in game.shares], rng


def repeat_market(markets, times):
    """The first of `markets`, with `times` ways to break its ties."""
    seeds = np.random.default_rng(0).integers(2**63, size=times, dtype=np.uint64)
    return Markets(*(np.repeat(part[:1], times, axis=0) for part in markets[:3]), seeds)


def get_campaigns(reference, markets):
    matches = reference.config.population.matches[markets.targets[0]]
    return [
        reference.create_campaign([i for i in range(len(reference.shares)) if bits >> i & 1], value)
        for bits, value in zip(matches, markets.values[0], strict=True)
    ]


def compute_outcomes(game, reserves, profile, markets, times, rng):
    """(revenue and utilities, repeats) of one market, from the compiled and from the reference simulator."""
    samples, plans = game.play_markets(reserves, np.array([profile]), repeat_market(markets, 4000))
    reference = ReferenceExchange(game, reserves)
    campaigns = get_campaigns(reference, markets)
    # The program may have many optima, so both simulators bid the compiled one's.
    offers = [
        reference.compute_offers(name, campaigns, (extract_allocation(plans, k), plans.prices[k].tolist()))
        for k, name in enumerate(game.strategies)
    ]
    users = np.repeat(np.arange(len(reserves)), markets.arrivals[0]).tolist()
    rng.shuffle(users)
    slow = [reference.play_profile(campaigns, users, offers, profile, rng) for _ in range(times)]
    return np.vstack([samples.objective, samples.utilities[0]]), np.array(slow).T


@settings(max_examples=200)
@given(generate_exchanges())
def test_plans_match_reference_planner(case):
    game, reserves, rng = case
    markets = repeat_market(game.sample_markets(RandomStream(rng.getrandbits(32)).take_slice(1)), 2)
    _, plans = game.play_markets(reserves, np.array([[game.agents, 0, 0, 0, 0]]), markets)
    reference = ReferenceExchange(game, reserves)
    campaigns = get_campaigns(reference, markets)
    for k, name in enumerate(PLANNERS):
        expected, prices = reference.compute_plan(name, campaigns)
        assert extract_allocation(plans, k) == expected
        if name == "wf":
            assert plans.prices[k] == pytest.approx(prices)
        else:
            best = reference.compute_walrasian_objective(campaigns, expected, prices)
            assert reference.compute_walrasian_objective(
                campaigns, expected, plans.prices[k]
            ) == pytest.approx(best, abs=1e-6)


@settings(max_examples=100)
@given(generate_exchanges())
def test_sales_match_reference_simulator(case):
    """Exactly where no tie matters, and otherwise within the spread that ties cause."""
    game, reserves, rng = case
    profile = np.bincount(rng.choices(range(5), k=game.agents), minlength=5)
    fast, slow = compute_outcomes(
        game, reserves, profile, game.sample_markets(RandomStream(rng.getrandbits(32)).take_slice(1)), 9, rng
    )
    assert np.all(abs(slow.mean(axis=1) - fast.mean(axis=1)) <= 5 * fast.std(axis=1) / 3 + 1e-7)


@pytest.mark.parametrize("agents", [2, 3, 5])
@pytest.mark.parametrize("arrivals", [9, 25, 140])
def test_tie_breaking_matches_reference_simulator(agents, arrivals):
    game = AdExchange(
        users=80, agents=agents, attributes=[["a", "b"]], shares=[1, 1], strategies=["we", "wf"]
    )
    values = np.linspace(0.9, 1.2, agents)[None]
    market = Markets(np.zeros((1, agents), np.int64), values, np.array([[arrivals, 0]]), None)
    fast, slow = compute_outcomes(game, [0.3, 0.3], [agents, 0], market, 300, random.Random(0))
    assert fast[1].std() > 0.01
    assert np.all(abs(slow.mean(axis=1) - fast.mean(axis=1)) <= 4 * fast.std(axis=1) / 300**0.5 + 1e-7)
    assert slow.std(axis=1) == pytest.approx(fast.std(axis=1), rel=0.25, abs=1e-7)


@given(generate_exchanges())
def test_a_profiles_samples_do_not_depend_on_the_other_profiles(case):
    game, reserves, rng = case
    profiles = np.array([np.bincount(rng.choices(range(5), k=game.agents), minlength=5) for _ in range(4)])
    profiles = np.vstack([profiles, RoleProfileIndex(game.spec.players).rows[:8]])
    draws = RandomStream(3).take_slice(50)
    together = game.simulate(reserves, profiles, draws)
    for row, profile in enumerate(profiles):
        alone = game.simulate(reserves, profile[None], draws)
        assert np.array_equal(alone.objective[0], together.objective[row])
        assert np.array_equal(alone.utilities[0], together.utilities[row])


@given(generate_exchanges())
def test_samples_keep_to_the_declared_ranges(case):
    game, reserves, _ = case
    samples = game.simulate(
        reserves, RoleProfileIndex(game.spec.players).rows, RandomStream(4).take_slice(50)
    )
    for part, (low, high) in zip(
        samples[:2], (game.spec.objective_range, game.spec.utility_range), strict=True
    ):
        assert low <= part.min() <= part.max() <= high
