"""Roles, game files and incomplete games, from the declaration to the run's files."""

import itertools
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import emdcli
from emdcli.certification.concept_tables import CONCEPTS
from emdcli.domains.external.checks import SimulatorChecks
from emdcli.domains.external.command import SubprocessSimulator
from emdcli.domains.external.custom import adapt_simulator
from emdcli.domains.external.table import TabularGame
from emdcli.games.equilibria.correlated import CoarseCorrelatedEquilibrium
from emdcli.games.equilibria.mixed import MixedNash
from emdcli.games.evaluation import DesignEvaluator, EvaluationConfig
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError, InputError
from emdcli.runtime.random_streams import RandomStream

ROLES = {
    "buyer": {"players": 2, "strategies": ["low", "high"]},
    "seller": {"players": 3, "strategies": ["low", "high", "exit"]},
}
BEST_STRATEGIES = ["high"] * 2 + ["low"] * 3
PROGRAM = f"""
import json, sys
for line in sys.stdin:
    request = json.loads(line)
    utilities = [0.5 * (a == b) for a, b in zip(request["profile"], {BEST_STRATEGIES})]
    count = request["count"]
    print(json.dumps({{"utilities": [utilities] * count, "objective": [sum(utilities)] * count}}), flush=True)
"""


class Market:
    """`BEST_STRATEGIES` are dominant, and give the revenue 2.5 × fee."""

    objective_range, utility_range = (0, 2.5), (0, 1)

    def __init__(self, roles=ROLES, bonus=0.0):
        self.roles, self.parameters, self.bonus = roles, {"fee": (0.0, 1.0)}, bonus

    def simulate(self, theta, profile, rng, count):
        means = 0.5 * np.equal(profile, BEST_STRATEGIES)
        utilities = means + 0.1 * rng.random((count, 5)) + self.bonus * (np.arange(5) == 3)
        return utilities, np.full(count, theta["fee"] * means.sum())


def measure_value(game, concept, theta=()):
    evaluator = DesignEvaluator(game, EvaluationConfig(), concept)
    return evaluator.measure_design(theta, RandomStream(0), 200, ExecutionContext()).value.mean


def write_table(directory, rows):
    player_count = (len(rows[0]) - 1) // 2
    names = [f"{kind}_{player + 1}" for kind in ("strategy", "utility") for player in range(player_count)]
    pd.DataFrame(rows, columns=[*names, "revenue"]).to_csv(directory / "games.csv", index=False)
    return str(directory / "games.csv")


def write_market_table(directory, market, row_count):
    rng, rows = np.random.default_rng(0), []
    for profile in itertools.product(
        *[ROLES["buyer"]["strategies"]] * 2, *[ROLES["seller"]["strategies"]] * 3
    ):
        utilities, revenue = market.simulate({"fee": 1.0}, profile, rng, row_count)
        rows += [(*profile, *row, value) for row, value in zip(utilities, revenue, strict=True)]
    return write_table(directory, rows)


@pytest.mark.parametrize("concept", CONCEPTS)
def test_class_program_and_table_agree(tmp_path, concept):
    table_roles = {name: {"players": role["players"]} for name, role in ROLES.items()}
    table = TabularGame(path=write_market_table(tmp_path, Market(), 2), roles=table_roles)
    program = SubprocessSimulator(
        command=[sys.executable, "-c", PROGRAM], parameters={"fee": [0, 1]}, roles=ROLES
    )
    try:
        for game, theta in (adapt_simulator(Market()), (1.0,)), (program, (1.0,)), (table, ()):
            assert game.spec.players.profile_count == 30
            assert measure_value(game, concept(), theta) == pytest.approx(
                0 if concept.ignores_incentives else 2.5
            )
    finally:
        program.close()


def test_run_reports_gain_and_equilibrium_under_each_concept(tmp_path):
    overrides = [
        "search=fixed",
        "search.theta=[0.8]",
        "baseline.theta=[0.4]",
        "measure.samples=500",
        "workers=1",
    ]
    result = emdcli.run_experiment(overrides, simulator=Market(), output_directory=tmp_path / "run")
    concepts = result.tables["concepts"].set_index("concept")
    assert concepts["gain"].to_dict() == pytest.approx(
        {each.name: 1 - each.ignores_incentives for each in CONCEPTS}
    )
    assert (concepts["low_gain"] <= concepts["gain"]).all() and (
        concepts["gain"] <= concepts["high_gain"]
    ).all()
    assert concepts["low_gain"]["nash"] > 0.8
    assert concepts["equilibrium"]["cce"] == "(2×high | 3×low)"
    assert concepts["equilibrium"]["mixed"] == "buyer: high; seller: low"
    equilibria = result.tables["concept_equilibria"].query("concept == 'nash'")
    assert equilibria["profile"].tolist() == [" ".join(BEST_STRATEGIES)] * 2
    assert equilibria["revenue"].tolist() == pytest.approx([2, 1])
    assert "utility_seller_exit" in result.tables["profiles"]
    assert "cce ranges over" in (tmp_path / "run/report.html").read_text()


def test_checks_test_symmetry_within_each_role_only(tmp_path):
    def check_simulator(market):
        simulator = adapt_simulator(market)
        checks = SimulatorChecks.plan(simulator, RoleProfileIndex(simulator.spec.players).rows, 200_000)
        checks.check_random_designs(ExecutionContext())

    check_simulator(Market())
    with pytest.raises(EmdError, match=r"Market\.roles declares the players of a role interchangeable"):
        check_simulator(Market(bonus=0.2))
    TabularGame(path=write_market_table(tmp_path, Market(), 64), roles=ROLES)
    with pytest.raises(InputError, match=r"domain\.roles declares.*player 4's utility"):
        TabularGame(path=write_market_table(tmp_path, Market(bonus=0.2), 64), roles=ROLES)


@pytest.mark.parametrize(
    ("roles", "message"),
    [
        (["buyer"], "must map each role"),
        ({"a": {"players": 0, "strategies": ["x"]}}, "a.players must be an integer"),
        ({"a": {"players": 10**9, "strategies": ["x"]}}, "the limit is"),
        ({"a": {"players": 2}}, "roles.a must be"),
        ({"a": {"players": 2, "strategy": ["x"]}}, "roles.a must be"),
        ({"a": {"players": 2, "strategies": "xy"}}, "a.strategies must be different names"),
    ],
)
def test_malformed_roles_are_rejected(roles, message):
    with pytest.raises(InputError, match=message):
        adapt_simulator(Market(roles))


def test_unrelated_attribute_named_roles_is_ignored():
    market = Market(roles=["buyer", "seller"])
    market.strategies, market.players = ["low", "high"], 5
    assert adapt_simulator(market).spec.players.profile_count == 32


@pytest.mark.parametrize("concept", CONCEPTS)
@pytest.mark.parametrize("samples", [[0.1], [0.7, 0.1, 1e3], [0.1, 0.2, -0.3]])
def test_unequal_row_counts_do_not_break_a_tie(tmp_path, concept, samples):
    # Without held-out rows every mean is over all rows; the third strategy's single row ensures that.
    for counts in (3, 7), (7, 3), (1, 1001):
        rows = [("worst", -1, 2)] + [
            (name, utility, revenue)
            for name, revenue, count in zip("ab", (2, 10), counts, strict=True)
            for utility in samples * count
        ]
        expected = 6 if concept.name == "alpharank" else 2
        assert measure_value(TabularGame(path=write_table(tmp_path, rows)), concept()) == pytest.approx(
            expected
        )


def test_worst_case_is_taken_over_a_segment_of_equilibria(tmp_path):
    rows = [
        ("enter", "low", 1, 1, 10),
        ("enter", "high", 0, 1, 0),
        ("exit", "low", 0, 1, 10),
        ("exit", "high", 3, 0, 10),
    ]
    assert measure_value(TabularGame(path=write_table(tmp_path, rows)), MixedNash()) == pytest.approx(7.5)


@pytest.mark.parametrize("concept", [CoarseCorrelatedEquilibrium, MixedNash])
def test_dominated_penalty_leaves_game_of_chicken(tmp_path, concept):
    payoffs = np.array([[6, 2, 5], [7, 0, 5], [-1e9] * 3])
    revenue = np.array([[3, 10, 5], [9, 1, 5], [5, 5, 5]])
    rows = [(f"s{a}", f"s{b}", payoffs[a, b], payoffs[b, a], revenue[a, b]) for a, b in np.ndindex(3, 3)]
    assert measure_value(TabularGame(path=write_table(tmp_path, rows)), concept()) == pytest.approx(17 / 3)


def test_published_degenerate_game_has_worst_welfare_of_its_component(reference_data):
    game = TabularGame(path=str(reference_data / "games/perfect2.nfg"))
    assert measure_value(game, MixedNash()) == pytest.approx(3.5)


def test_nfg_file_is_one_game_whose_objective_is_welfare(tmp_path):
    (path := tmp_path / "sexes.nfg").write_text('NFG 1 R "" { "A" "B" } { 2 2 } 3 2 0 0 0 0 2 3')
    game = TabularGame(path=str(path))
    assert game.spec.objective == "welfare"
    assert measure_value(game, MixedNash()) == pytest.approx(2.4)
    for settings in {"symmetric": True}, {"objective": "profit"}, {"utility_range": [0, 2]}:
        with pytest.raises(InputError, match=f"domain.{next(iter(settings))}"):
            TabularGame(path=str(path), **settings)


def test_incomplete_game_lists_profiles_to_simulate_next(emd):
    profiles = [
        {"all": [["c", 2, [3, 3.5]]]},
        {"all": [["c", 1, [0, 0]], ["d", 1, [5, 5]]]},
        {"all": [["d", 2, [1, 1]]]},
    ]
    game = {"players": {"all": 2}, "strategies": {"all": ["c", "d", "e"]}, "profiles": profiles}
    Path("game.json").write_text(json.dumps(game))
    output = emd("run domain=table domain.path=game.json domain.utility_range=[0,5] workers=1 out=run").out
    summary = json.loads(Path("run/summary.json").read_text())
    assert "lacks 3 of its 6 profiles" in output
    assert (summary["subgame"], summary["guaranteed"]) == ({"all": ["c", "d"]}, False)
    assert summary["revenue"]["mean"] == pytest.approx(2)
    assert pd.read_csv("run/next_profiles.csv")[["profile", "reason"]].values.tolist() == [
        ["d e", "deviation"]
    ]
    assert pd.read_csv("run/candidates.csv")[["status", "revenue"]].values.tolist() == [["unconfirmed", 2]]


def test_incomplete_table_avoids_subgame_with_refuted_equilibria(tmp_path):
    # c refutes (b, x), the equilibrium of the larger subgame without c. (c, y) is not refuted.
    payoffs = {"ax": (0, 1), "bx": (1, 1), "az": (0, 0), "bz": (1, 0), "cx": (2, 0), "cy": (1, 1)}
    payoffs |= {
        "ay": (0, 0),
        "by": (0, 0),
        "cz": (2, 0),
        "aw": (0, 0),
        "bw": (1, 0),
        "av": (0, 0),
        "bv": (1, 0),
    }
    rows = [(*profile, *utilities, 5 * (profile == "cy")) for profile, utilities in payoffs.items()]
    game = TabularGame(path=write_table(tmp_path, rows))
    result = game.describe_records(0.1)
    assert game.spec.estimate_only
    assert result.tables["subgames"][["profiles", "selected"]].values.tolist() == [[10, False], [9, True]]
    assert measure_value(game, MixedNash()) == 5
    assert sorted(result.tables["next_profiles"]["profile"]) == ["c v", "c w"]
