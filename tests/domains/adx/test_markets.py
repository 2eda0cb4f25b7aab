import numpy as np
import pytest
from scipy import stats

from emdcli.domains.adx.domain import AdExchange
from emdcli.domains.adx.markets import MAX_CACHE_BYTES
from emdcli.runtime.random_streams import RandomStream


def test_campaigns_follow_their_distributions():
    markets = AdExchange().sample_markets(RandomStream(0).take_slice(20_000))
    counts = np.bincount(markets.targets.ravel())
    assert len(counts) == 20
    assert stats.chisquare(counts).pvalue > 0.001
    assert stats.kstest(markets.values.ravel(), stats.beta(10, 10, loc=0.5).cdf).pvalue > 0.001


@pytest.mark.parametrize("users", [1, 3, 500, 20_000])
def test_arrivals_are_multinomial(users):
    game = AdExchange(users=users)
    arrivals, shares = (
        game.sample_markets(RandomStream(1).take_slice(50_000)).arrivals,
        game.population.shares,
    )
    covariance = users * (np.diag(shares) - np.outer(shares, shares))
    deviations = np.sqrt(covariance.diagonal())
    assert np.all(arrivals.sum(axis=1) == users)
    assert np.all(abs(arrivals.mean(axis=0) - users * shares) < 4 * deviations / 50_000**0.5)
    assert np.all(abs(np.cov(arrivals.T) - covariance) < 0.06 * np.outer(deviations, deviations))
    levels = np.arange(users + 1)
    seen = np.searchsorted(np.sort(arrivals[:, 0]), levels, side="right") / 50_000
    assert abs(seen - stats.binom.cdf(levels, users, shares[0])).max() < 0.008


def test_markets_depend_on_the_draws_alone():
    first, again = (
        AdExchange(strategies=[name]).sample_markets(RandomStream(2).take_slice(9))
        for name in ("we", "shade")
    )
    later = AdExchange().sample_markets(RandomStream(2).take_slice(9, start=9))
    assert all(map(np.array_equal, first, again, strict=True))
    assert not any(map(np.array_equal, first, later, strict=True))


def test_market_cache_reuses_equal_slices_within_its_memory_limit():
    game = AdExchange()
    slices = [RandomStream(seed).take_slice(game.spec.chunk_size) for seed in range(130)]
    first = game.sample_markets(slices[0])
    assert game.sample_markets(RandomStream(0).take_slice(game.spec.chunk_size)) is first
    assert game.sample_markets(RandomStream(0, held_out=True).take_slice(game.spec.chunk_size)) is not first
    assert len(slices) * sum(array.nbytes for array in first) > MAX_CACHE_BYTES
    for draws in slices[1:]:
        game.sample_markets(draws)
    redrawn = game.sample_markets(slices[0])
    assert redrawn is not first
    assert all(map(np.array_equal, first, redrawn, strict=True))
