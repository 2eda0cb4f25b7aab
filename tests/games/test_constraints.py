from dataclasses import replace

import numpy as np
import pytest

from emdcli.games.constraints import (
    Constraint,
    ConstraintSet,
    classify_feasibility,
    parse_constraints,
    solve_metric,
)
from emdcli.games.equilibria.correlated import CoarseCorrelatedEquilibrium, CorrelatedEquilibrium
from emdcli.games.equilibria.mixed import MixedNash
from emdcli.games.equilibria.nash import PureNash
from emdcli.games.equilibria.sink import SinkEquilibrium
from emdcli.runtime.errors import InputError
from emdcli.statistics.intervals import Interval
from tests.games.example_games import (
    BATTLE_OF_THE_SEXES,
    MATCHING_PENNIES,
    make_normal_form,
    make_random_game,
    perturb_game,
)

METRIC = [[0.9, 0.1], [1.0, 0.6]]


def classify_constraint(constraint, game, concept):
    constraints = ConstraintSet((constraint,))
    checks = constraints.check_values((0,), constraints.solve_values(concept, {"m": game}))
    return classify_feasibility(checks.values())


@pytest.mark.parametrize("case", ["worst", "best"])
@pytest.mark.parametrize(
    ("kind", "limit", "expected"),
    [
        ("min", 0.55, "feasible"),
        ("min", 0.6, "not_proved"),
        ("min", 0.7, "infeasible"),
        ("max", 0.95, "feasible"),
        ("max", 0.9, "not_proved"),
        ("max", 0.7, "infeasible"),
    ],
)
def test_constraint_must_hold_at_both_equilibria(kind, limit, expected, case):
    game = make_normal_form(BATTLE_OF_THE_SEXES, METRIC, error=0.01)
    assert classify_constraint(Constraint("m", kind, limit), game, PureNash(case=case)) == expected


def test_game_without_equilibrium_satisfies_no_constraint_vacuously():
    game = make_normal_form(MATCHING_PENNIES, METRIC, error=0.01)
    assert solve_metric(PureNash(), game).mean == 0.1
    assert solve_metric(PureNash(), game, is_maximum=True).mean == 1.0
    assert classify_constraint(Constraint("m", "min", 0.5), game, PureNash()) != "feasible"


@pytest.mark.parametrize(
    "concept",
    [PureNash(), SinkEquilibrium(), CoarseCorrelatedEquilibrium(), CorrelatedEquilibrium(), MixedNash()],
    ids=lambda concept: concept.name,
)
def test_intervals_cover_the_true_extrema(concept):
    rng = np.random.default_rng(0)
    for _ in range(25):
        game = make_random_game(rng, [2, 3])
        estimate = perturb_game(rng, game, 0.05)
        for is_maximum in (False, True):
            _, low, high = solve_metric(concept, estimate, is_maximum)
            assert low - 1e-9 <= solve_metric(concept, game, is_maximum).mean <= high + 1e-9


def test_ratio_is_to_the_minimum_over_the_baselines_equilibria():
    constraints = ConstraintSet((Constraint("m", "min_baseline_ratio", 0.5),), baseline=(0,))
    baseline_game = make_normal_form(BATTLE_OF_THE_SEXES, METRIC, error=0.02)
    constraints = constraints.bind_baseline(PureNash(case="best"), {"m": baseline_game})
    (check,) = constraints.check_values((1,), [Interval(0.4, 0.35, 0.45)]).values()
    assert check.threshold == pytest.approx((0.3, 0.29, 0.31))
    assert check.slack == pytest.approx((0.1, 0.04, 0.16))


@pytest.mark.parametrize(("ratio", "expected"), [(0.999, "feasible"), (1, "feasible"), (1.001, "infeasible")])
def test_baseline_is_compared_with_itself_exactly(ratio, expected):
    value = Interval(0.5, 0.4, np.inf)
    constraints = ConstraintSet((Constraint("m", "min_baseline_ratio", ratio),), baseline=(0,))
    checks = replace(constraints, baseline_values={"m": value}).check_values((0,), [value])
    assert classify_feasibility(checks.values()) == expected


def test_parsed_order_is_canonical_and_null_is_no_constraint():
    parsed = parse_constraints({"b": {"max": 2, "min": 1}, "a": {"min": None, "min_baseline_ratio": 0.9}})
    assert list(map(str, parsed)) == ["a ≥ 0.9 × baseline", "b ≥ 1", "b ≤ 2"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ([1], "must map metrics"),
        ({"m": 0.9}, "constraints.m needs one of"),
        ({"m": {"minimum": 1}}, "must be one of min, max"),
        ({"m": {"min": "90%"}}, "finite number"),
        ({"m": {"min": True}}, "finite number"),
        ({"m": {"max": float("nan")}}, "finite number"),
        ({"m": {"min_baseline_ratio": -1}}, "above 0"),
        ({"m": {"min": 2, "max": 1}}, "above its max"),
    ],
)
def test_malformed_constraints_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        parse_constraints(settings)
