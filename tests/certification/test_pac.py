import json
import subprocess
import sys

import numpy as np
import pytest

from emdcli.certification.pac import PacCertifier
from emdcli.domains.adx.domain import AdExchange
from emdcli.games.design_space import Recommendation
from emdcli.games.equilibria.nash import PureNash
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import InputError
from emdcli.storage.checkpoints import FileCheckpointStore
from tests.games.example_games import BernoulliGame, make_dilemma_game, make_evaluator, make_players

TRIALS = [Recommendation(0, (0.5,), 0.1), Recommendation(1, (0.2,), 0.9), Recommendation(2, (0.5,), 0.3)]


def certify_game(game, equilibrium=None, baseline=None, context=None, **options):
    return PacCertifier(**options).certify_designs(
        make_evaluator(game, equilibrium), TRIALS, baseline, context or ExecutionContext()
    )


def test_trial_selection_ignores_held_out_samples():
    game = make_dilemma_game()
    certificate = certify_game(game)
    assert certificate.to_summary()["theta"] == [0.2]
    assert certificate.tables["trials"]["fresh_revenue"].tolist() == pytest.approx([0.4, 0.25, 0.4], abs=0.01)
    assert all(draws.stream.held_out for draws in game.calls)
    assert certificate.to_summary()["fresh_simulations"] == game.simulations
    json.dumps(certificate.to_summary(), allow_nan=False)


def test_held_out_samples_depend_only_on_certifier_seed():
    expected = certify_game(make_dilemma_game()).to_summary()
    assert (
        certify_game(make_dilemma_game(), context=ExecutionContext(seed=5, worker_count=2)).to_summary()
        == expected
    )
    assert certify_game(make_dilemma_game(), seed=1).to_summary()["revenue"] != expected["revenue"]


def test_game_tables_match_prisoners_dilemma():
    certificate = certify_game(make_dilemma_game(), PureNash())
    profiles, concepts, edges = (certificate.tables[name] for name in ("profiles", "concepts", "edges"))
    assert profiles["profile"].tolist() == ["s0 s0", "s0 s1", "s1 s1"]
    assert profiles["sink"].tolist() == profiles["nash"].tolist() == [False, False, True]
    assert profiles["nash_proved"].tolist() == ["no", "no", "yes"]
    assert profiles["regret"].tolist() == pytest.approx([0.3, 0.3, 0], abs=0.02)
    assert profiles["utility_s1"].tolist() == pytest.approx([np.nan, 0.9, 0.4], abs=0.02, nan_ok=True)
    assert edges[["source", "target"]].to_numpy().tolist() == [["s0 s0", "s0 s1"], ["s0 s1", "s1 s1"]]
    assert concepts["concept"].tolist() == ["nash", "scc", "sink", "mixed", "cce", "ce", "alpharank"]
    assert concepts["revenue"].tolist() == pytest.approx([0.55, 0.25, *[0.55] * 5], abs=0.02)
    assert certificate.tables["mixed"]["p_s1"].tolist() == [1]
    assert certificate.documents["game.nfg"].startswith("NFG 1 R")


def test_baseline_adds_the_gain():
    certificate = certify_game(make_dilemma_game(shared=True), baseline=(0.1,))
    assert (
        0.04
        < certificate.to_summary()["gain"]["low"]
        < 0.05
        < certificate.to_summary()["gain"]["high"]
        < 0.06
    )
    assert "gain over the baseline is between" in certificate.guarantees[0]


def test_better_baseline_gives_warning():
    assert certify_game(make_dilemma_game(), baseline=(0.1,), samples=4000).warnings == []
    assert (
        "baseline gives more" in certify_game(make_dilemma_game(), baseline=(0.5,), samples=4000).warnings[0]
    )


def test_no_equilibrium_is_proved_without_a_range_for_utilities():
    certificate = certify_game(make_dilemma_game(utility_range=None), samples=1000)
    assert certificate.to_summary()["guaranteed"]
    assert set(certificate.tables["profiles"]["nash_proved"]) == {"undecided"}
    assert "is an estimate" in certificate.guarantees[1]


def test_game_without_pure_equilibrium_gives_warning():
    matching_pennies = np.array([[0.9, 0.1], [0.1, 0.9], [0.1, 0.9], [0.9, 0.1]])
    certificate = certify_game(
        BernoulliGame(make_players([2, 2]), lambda _: (np.full(4, 0.5), matching_pennies)),
        PureNash(),
        samples=1000,
    )
    assert certificate.to_summary()["equilibrium"]["status"] == "none"
    assert "has no pure Nash equilibrium" in certificate.warnings[0]
    assert certificate.tables["profiles"]["sink"].all()


@pytest.mark.parametrize("spec", [{"objective_range": None}, {"estimate_only": True}])
def test_estimate_is_not_labelled_guarantee(spec):
    certificate = certify_game(make_dilemma_game(caveats=("Values are capped.",), **spec), samples=500)
    assert not certificate.to_summary()["guaranteed"]
    assert "no guarantee" in certificate.warnings[0]
    assert not any("probability" in sentence for sentence in certificate.guarantees)
    assert "Values are capped." in certificate.guarantees


def test_second_call_reuses_checkpoints(tmp_path):
    game, context = make_dilemma_game(), ExecutionContext(store=FileCheckpointStore(tmp_path))
    first = certify_game(game, baseline=(0.1,), context=context).to_summary()
    assert certify_game(game, baseline=(0.1,), context=context).to_summary() == first
    assert game.simulations == first["fresh_simulations"]


def test_held_out_sample_count():
    assert (
        PacCertifier().count_certifier_samples(make_evaluator(make_dilemma_game(rows=lambda _: 10**6)), 1)
        == 10**6
    )
    assert PacCertifier().count_certifier_samples(make_evaluator(make_dilemma_game(), samples=40), 1) == 40
    with pytest.raises(InputError, match=r"certifier\.samples"):
        PacCertifier(samples=10**13).count_certifier_samples(make_evaluator(make_dilemma_game()), 1)


def test_all_playing_wf_is_the_only_pure_equilibrium_at_reserves_of_0_8():
    design = [Recommendation(0, (0.8,) * 8, 0.0)]
    certificate = PacCertifier().certify_designs(
        make_evaluator(AdExchange(), PureNash()), design, None, ExecutionContext()
    )
    assert "'wf wf wf wf' is the only pure equilibrium" in certificate.guarantees[1]


def test_single_profile_game_imports_no_solver():
    script = """
import sys
from emdcli.certification.pac import PacCertifier
from emdcli.runtime.context import ExecutionContext
from emdcli.games.design_space import Recommendation
from tests.games.example_games import make_evaluator, make_single_profile_game
design_evaluator = make_evaluator(make_single_profile_game(lambda x: x))
PacCertifier().certify_designs(design_evaluator, [Recommendation(0, (0.5,), 0)], None, ExecutionContext())
print(sorted({"torch", "numba", "networkx", "highspy", "scipy"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
