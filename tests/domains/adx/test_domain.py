import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from emdcli.domains.adx.domain import AdExchange
from emdcli.domains.adx.strategies import KINDS
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.games.simulated_game import SimulatedGame
from emdcli.runtime.errors import InputError
from emdcli.runtime.random_streams import RandomStream

PROFILES = np.array([[4 - k, k] for k in range(5)])
DRAWS = RandomStream(0).take_slice(500)


def test_the_default_game():
    game = AdExchange()
    assert isinstance(game, SimulatedGame)
    assert (game.spec.objective_range, game.spec.utility_range) == ((0, 330), (-82.5, 114.3))
    assert game.population.supply.tolist() == [26, 92, 41, 90, 13, 99, 21, 121]
    assert game.spec.space.parameters[1].name == "male_young_low"
    assert game.spec.space.validate_design("theta", [0, 99] * 4) == (0, 99) * 4


def test_a_whole_number_of_users_is_not_rounded_up():
    game = AdExchange(users=100, agents=1, attributes=[["a", "b"]], shares=[0.07, 0.93])
    assert game.population.supply.tolist() == game.population.reach.tolist() == [7, 93]


def test_welfare_is_revenue_plus_utilities():
    revenue, utilities, _ = AdExchange().simulate((0.7,) * 8, PROFILES, DRAWS)
    game = AdExchange(objective="welfare")
    welfare, *_ = game.simulate((0.7,) * 8, PROFILES, DRAWS)
    assert np.allclose(welfare, revenue + (PROFILES[:, :, None] * utilities).sum(axis=1))
    assert game.spec.objective_range == (0, 4 * 114.3)


@pytest.mark.parametrize("reserve", [1.5, 1e308])
def test_reserves_that_nobody_can_afford_give_zero(reserve):
    game = AdExchange(strategies=list(KINDS))
    samples = game.simulate((reserve,) * 8, RoleProfileIndex(game.spec.players).rows, DRAWS)
    assert not samples.objective.any()
    assert not samples.utilities.any()


def test_threads_get_the_same_samples():
    game = AdExchange()

    def simulate(start):
        return game.simulate((0.8,) * 8, PROFILES, RandomStream(0).take_slice(2000, start)).utilities

    with ThreadPoolExecutor(4) as pool:
        assert np.array_equal(list(pool.map(simulate, range(20))), list(map(simulate, range(20))))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"users": 0}, "domain.users"),
        ({"agents": 10**9}, "domain.agents"),
        ({"attributes": ["male", "female"]}, "domain.attributes"),
        ({"attributes": [["a", "a"]]}, "domain.attributes"),
        ({"attributes": [["a", "b"]] * 40}, "segments"),
        ({"attributes": [["a", "b"]]}, "domain.shares must be 2 numbers"),
        ({"shares": [float("nan")] * 8}, "domain.shares"),
        ({"strategies": []}, "domain.strategies"),
        ({"strategies": ["we", "we"]}, "none twice"),
        ({"strategies": ["walras"]}, "one of we, wf"),
        ({"shade": 1.2}, "domain.shade"),
        ({"objective": "profit"}, "domain.objective"),
    ],
)
def test_bad_settings_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        AdExchange(**options)


@pytest.mark.parametrize(
    ("theta", "profile"), [([1] * 7, [2, 2]), ([-1] * 8, [2, 2]), ([1] * 8, [2, 1]), ([1] * 8, [4])]
)
def test_a_bad_call_never_reaches_compiled_code(theta, profile):
    with pytest.raises(InputError):
        AdExchange().simulate(theta, np.array([profile]), DRAWS)


def test_numba_is_not_imported_before_simulating():
    code = (
        "import sys; from emdcli.domains.adx.domain import AdExchange; AdExchange();"
        "assert 'numba' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
