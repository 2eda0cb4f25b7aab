import numpy as np
import pytest

from emdcli.domains.external.custom import adapt_simulator
from emdcli.games.gain_moments import compute_gain_moments
from emdcli.games.sampler import GameSampler
from emdcli.runtime.random_streams import RandomStream
from emdcli.statistics.moments import Moments
from tests.games.role_games import index_roles


class ManyStrategies:
    symmetric, players = True, 2

    def __init__(self, strategy_count):
        self.parameters, self.strategies = {"x": (0, 1)}, list(map(str, range(strategy_count)))

    def simulate(self, theta, profile, rng, count):
        utilities = np.array(profile, float) + rng.random((count, 1))
        return utilities, utilities.sum(axis=1)


@pytest.mark.parametrize("shapes", [[(2, 5)], [(3, 2), (2, 3), (2, 1)], [(1, 1)]])
def test_moments_equal_those_of_paired_differences(shapes):
    profiles, rng = index_roles(*shapes), np.random.default_rng(0)
    samples = rng.random((profiles.entry_count, 50)) + 100 * rng.random(50)
    expected = Moments.from_samples(samples[profiles.edge_heads] - samples[profiles.edge_tails])
    means = Moments.from_samples(samples).mean
    assert np.allclose(compute_gain_moments(profiles, means, samples), expected, rtol=1e-9, atol=1e-12)


def test_calls_per_profile_do_not_grow_with_strategy_count():
    assert {GameSampler(adapt_simulator(ManyStrategies(count))).chunk_size for count in (25, 50, 200)} == {
        512
    }


def test_blocks_of_profiles_give_each_entry_its_own_samples():
    sampler = GameSampler(adapt_simulator(ManyStrategies(30)))
    active = np.arange(len(sampler.profiles)) % 7 > 0
    values = sampler.sample_quantities((0.0,), RandomStream(0).take_slice(512), active)
    moments = sampler.compute_moments(values, active).select_moments(sampler.utilities)
    is_sampled = active[sampler.profiles.entry_profiles]
    assert np.array_equal(moments.sample_counts, 512 * is_sampled)
    assert np.array_equal(np.floor(moments.mean), sampler.profiles.entry_strategies * is_sampled)
