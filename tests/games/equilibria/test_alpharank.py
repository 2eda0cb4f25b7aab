import json
from pathlib import Path

import numpy as np
import pytest

from emdcli.games.equilibria.alpharank import AlphaRank
from tests.games.example_games import BATTLE_OF_THE_SEXES, PRISONERS_DILEMMA, make_normal_form

# Outputs of OpenSpiel 2.0.2's `alpharank.compute` on the games below; it has no build for this Python.
OPEN_SPIEL = json.loads(Path(__file__).with_name("open_spiel_alpharank.json").read_bytes())


@pytest.mark.parametrize("alpha", [0.01, 0.3])
@pytest.mark.parametrize("sizes", [(3, 4), (2, 3, 2)])
def test_random_games_agree_with_openspiel(sizes, alpha):
    payoffs = np.random.default_rng(0).random((len(sizes), *sizes))
    expected = OPEN_SPIEL[f"sizes={sizes}, m=20, alpha={alpha}"]
    actual = AlphaRank(alpha=alpha, population=20).compute_distribution(make_normal_form(payoffs))
    assert actual == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("seed", range(5))
def test_limit_agrees_with_openspiel_for_unique_sink(seed):
    zero_sum = np.random.default_rng(seed).random((4, 4))
    expected = OPEN_SPIEL[f"seed={seed}, use_inf_alpha=True, inf_alpha_eps=1e-7"]
    assert AlphaRank().compute_distribution(make_normal_form([zero_sum, -zero_sum])) == pytest.approx(
        expected, abs=1e-4
    )


def test_limit_on_textbook_games():
    assert AlphaRank().compute_distribution(make_normal_form(PRISONERS_DILEMMA)) == pytest.approx(
        [0, 0, 0, 1]
    )
    assert AlphaRank().compute_distribution(make_normal_form(BATTLE_OF_THE_SEXES)) == pytest.approx(
        [0.5, 0, 0, 0.5], abs=1e-6
    )


def test_limit_selects_risk_dominant_equilibrium():
    stag_hunt = np.array([[4, 0], [3, 2]])
    assert AlphaRank().compute_distribution(make_normal_form([stag_hunt, stag_hunt.T])) == pytest.approx(
        [0, 0, 0, 1]
    )
