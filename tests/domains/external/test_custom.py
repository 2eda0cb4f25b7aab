import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from emdcli.domains.external.custom import adapt_simulator
from emdcli.runtime.errors import EmdError, InputError
from emdcli.runtime.random_streams import RandomStream

DRAWS = RandomStream(0).take_slice(32)


class Game:
    utility_range = (0, 3)

    def __init__(self, **changes):
        self.parameters = {"fee": (0, 1)}
        self.strategies = [["a", "b"], ["x"], ["y", "z"]]
        vars(self).update(changes)

    def simulate(self, theta, profile, rng, count):
        return np.tile([0, 1, 3], (count, 1)), theta["fee"] + rng.random(count)


def test_each_way_to_declare_a_parameter():
    declared = {
        "a": [0, 1],
        "b": range(1, 5),
        "c": ["u", "v"],
        "d": {"integers": [2, 3]},
        "e": {"choices": [1, 9]},
    }
    parameters = adapt_simulator(Game(parameters=declared)).spec.space.parameters
    assert [list(p.build_grid(4 if p.name == "b" else 3)) for p in parameters] == [
        [0, 0.5, 1],
        [1, 2, 3, 4],
        ["u", "v"],
        [2, 3],
        [1, 9],
    ]


def test_profiles_share_their_draws():
    samples = adapt_simulator(Game()).simulate((0.5,), np.array([[0, 0, 0], [1, 0, 1]]), DRAWS)
    assert np.array_equal(*samples.objective) and samples.objective.min() >= 0.5
    assert samples.utilities[1, :, 0].tolist() == [0, 1, 3]


def test_a_symmetric_game_averages_each_strategys_players():
    game = adapt_simulator(Game(strategies=["a", "b", "c"], players=3, symmetric=True))
    assert game.simulate((0,), np.array([[1, 0, 2]]), DRAWS).utilities[0, [0, 2], 0].tolist() == [0, 2]


def test_the_users_code_needs_no_thread_safety():
    threads, shared = set(), np.empty(32)

    def simulate(theta, profile, rng, count):
        threads.add(threading.get_ident())
        shared[:] = theta["fee"]
        return np.zeros((count, 3)), shared

    game = adapt_simulator(Game(simulate=simulate))
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda fee: game.simulate((fee,), np.zeros((3, 3), int), DRAWS), range(100))
    assert [samples.objective.mean() for samples in results] == list(range(100))
    assert len(threads) == 1


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (lambda: 1 / 0, "ZeroDivisionError.*test_custom.py, line"),
        (lambda: sys.exit(3), "SystemExit"),
        (lambda: None, "expected the pair"),
        (lambda: (np.zeros((3, 32)), np.zeros(32)), r"utilities of shape \(3, 32\)"),
        (lambda: (np.zeros((32, 3)), "none"), "cannot be read as numbers"),
        (lambda: (np.full((32, 3), np.nan), np.zeros(32)), "a utility of nan"),
        (lambda: (np.tile([4, 0, 0], (32, 1)), np.zeros(32)), "a utility of 4.0, outside"),
    ],
)
def test_a_fault_names_the_design_and_profile(answer, message):
    game = adapt_simulator(
        Game(simulate=lambda *_: answer(), strategies=["a", "b"], players=3, symmetric=True)
    )
    with pytest.raises(EmdError, match=rf"fee=0.25.*\(a a b\).*{message}"):
        game.simulate((0.25,), np.array([[2, 1]]), DRAWS)


def test_a_hang_stops_this_call_and_all_later_ones():
    release = threading.Event()
    game = adapt_simulator(Game(simulate=lambda *_: release.wait(), timeout=0.05))
    for fee in (0.25, 0.5):
        with pytest.raises(EmdError, match=r"fee=0\.25.*no answer"):
            game.simulate((fee,), np.zeros((1, 3), int), DRAWS)
    release.set()


def test_a_simulator_that_seeds_itself_is_caught():
    game = adapt_simulator(Game(simulate=lambda *_: (np.zeros((32, 3)), np.random.default_rng(1).random(32))))
    game.simulate((0,), np.zeros((1, 3), int), DRAWS)
    with pytest.raises(EmdError, match="repeated its draws"):
        game.simulate((0,), np.zeros((1, 3), int), RandomStream(0).take_slice(32, 32))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"parameters": {"fee": 1}}, "Game.parameters.fee must be"),
        ({"strategies": ["a", "b"]}, "`players` must be"),
        ({"symmetric": True}, "the same for all"),
        ({"players": 2}, "3 lists for 2 players"),
        ({"utility_range": (1, 0)}, "Game.utility_range must be"),
    ],
)
def test_a_bad_declaration_is_refused(changes, message):
    with pytest.raises(InputError, match=message):
        adapt_simulator(Game(**changes))
