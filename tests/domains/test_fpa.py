import subprocess
import sys

import numpy as np
import pytest
from scipy import integrate, stats

from emdcli.domains.fpa import BayesNashBid, FirstPriceAuction, compute_second_price_outcome
from emdcli.games.simulated_game import SimulatedGame
from emdcli.runtime.errors import InputError
from emdcli.runtime.random_streams import RandomStream
from emdcli.values.discrete import DiscreteValues
from emdcli.values.scipy import ScipyValues
from emdcli.values.uniform import UniformValues


def simulate_reserve(game, reserve, count=200_000):
    samples = game.simulate((reserve,), np.array([[game.bidders]]), RandomStream(1).take_slice(count))
    return samples.objective[0], samples.utilities[0, 0]


def assert_mean(samples, expected):
    assert abs(samples.mean() - expected) <= 4 * samples.std() / len(samples) ** 0.5 + 1e-9


@pytest.mark.parametrize("n", [1, 2, 3, 10, 500])
@pytest.mark.parametrize("r", [0.0, 0.3, 0.5, 0.9])
def test_uniform_revenue_has_its_closed_form(n, r):
    revenue, _ = simulate_reserve(FirstPriceAuction(bidders=n), r)
    assert_mean(revenue, (n - 1) / (n + 1) + r**n - 2 * n * r ** (n + 1) / (n + 1))


def test_welfare_is_revenue_plus_utilities():
    revenue, utility = simulate_reserve(FirstPriceAuction(bidders=3), 0.4)
    welfare, _ = simulate_reserve(FirstPriceAuction(bidders=3, objective="welfare"), 0.4)
    assert welfare == pytest.approx(revenue + 3 * utility)
    assert_mean(welfare, 3 / 4 * (1 - 0.4**4))


@pytest.mark.parametrize("n", [2, 5])
@pytest.mark.parametrize("reserve", [0.0, 0.7])
def test_the_tabulated_bid_is_the_integral(n, reserve):
    cdf = stats.lognorm(1.5).cdf
    bid = BayesNashBid(ScipyValues(name="lognorm", shapes=[1.5], cap=1e6).build_distribution(1, 1), n)
    values = np.array([0.71, 1.0, 8.0, 300.0])
    exact = [
        v - integrate.quad(lambda t: cdf(t) ** (n - 1), reserve, v)[0] / cdf(v) ** (n - 1) for v in values
    ]
    found_values, bids = bid.compute_bids(cdf(values) ** (n - 1), reserve)
    assert found_values == pytest.approx(values, rel=1e-5)
    assert bids == pytest.approx(exact, rel=1e-5)


@pytest.mark.parametrize(
    ("values", "reserve"),
    [
        (ScipyValues(name="beta", shapes=[2, 5]), 0.25),
        (ScipyValues(name="expon", cap=2.0), 1.0),
        (ScipyValues(name="expon", cap=2.0), 2.0),
        (ScipyValues(name="norm", cap=3.0), 0.0),
        (UniformValues(low=2, high=3), 1.0),
    ],
)
def test_revenue_equals_the_second_price_auctions(values, reserve):
    game = FirstPriceAuction(bidders=3, values=values)
    revenue, utility = simulate_reserve(game, reserve)
    top, price = compute_second_price_outcome(
        game.distribution.draw_values(RandomStream(2).take_slice(len(revenue)))[:, :, 0], reserve
    )
    assert_mean(revenue - price * (top >= reserve), 0.0)
    for samples, (low, high) in ((revenue, game.spec.objective_range), (utility, game.spec.utility_range)):
        assert low <= samples.min() <= samples.max() <= high


@pytest.mark.parametrize(("reserve", "expected"), [(0.0, 1.25), (1.5, 1.25), (2.0, 1.5)])
def test_values_with_ties_are_sold_at_the_second_price(reserve, expected):
    game = FirstPriceAuction(values=DiscreteValues(support=[1, 2]))
    assert_mean(simulate_reserve(game, reserve)[0], expected)
    assert "second-price" in game.spec.caveats[0]


@pytest.mark.parametrize("values", [UniformValues(), DiscreteValues()])
def test_a_reserve_above_every_value_earns_nothing(values):
    assert not np.any(simulate_reserve(FirstPriceAuction(values=values), 1e300, 100))


def test_the_searched_reserves_follow_the_values():
    game = FirstPriceAuction(values=UniformValues(low=2, high=9), max_reserve=6)
    assert isinstance(game, SimulatedGame)
    assert game.spec.space.build_grid(3) == [(2,), (4,), (6,)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"bidders": 0}, "domain.bidders"),
        ({"objective": "profit"}, "domain.objective"),
        ({"max_reserve": -1}, "domain.max_reserve"),
        ({"values": UniformValues(bundle=1)}, "values.bundle"),
    ],
)
def test_bad_settings_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        FirstPriceAuction(**options)


def test_uniform_values_need_no_slow_import():
    code = (
        "import sys; from emdcli.domains.fpa import FirstPriceAuction; FirstPriceAuction();"
        "assert not {'numba', 'scipy.stats', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
