import itertools

import numpy as np
import pandas as pd
import pytest

from emdcli.domains.external.table import TabularGame
from emdcli.games.equilibria.nash import PureNash
from emdcli.games.evaluation import DesignEvaluator, EvaluationConfig
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import InputError
from emdcli.runtime.random_streams import RandomStream

COLUMNS = ["theta_fee", "strategy_1", "strategy_2", "utility_1", "utility_2", "revenue"]
DILEMMA = {("c", "c"): (3, 3, 9), ("c", "d"): (0, 5, 7), ("d", "c"): (5, 0, 7), ("d", "d"): (1, 1, 2)}


@pytest.fixture
def write_table(tmp_path):
    def save(rows, columns=COLUMNS):
        pd.DataFrame(rows, columns=columns).to_csv(tmp_path / "games.csv", index=False)
        return str(tmp_path / "games.csv")

    return save


def create_dilemma_rows(copies, fees=(0.1,)):
    return [(fee, *profile, *payoffs) for fee in fees for profile, payoffs in DILEMMA.items()] * copies


def simulate_table(table, profile, held_out, theta=(0.1,)):
    draws = RandomStream(0, held_out=held_out).take_slice(table.count_available_samples(theta, held_out))
    return table.simulate(theta, np.array([profile]), draws)


@pytest.mark.parametrize("symmetric", [False, True])
def test_prisoners_dilemma_equilibrium_is_defection(write_table, symmetric):
    ranges = {"objective_range": [0, 9], "utility_range": [0, 5]}
    table = TabularGame(path=write_table(create_dilemma_rows(2000)), symmetric=symmetric, **ranges)
    evaluator = DesignEvaluator(table, EvaluationConfig(), PureNash())
    value = evaluator.measure_design((0.1,), RandomStream(0, held_out=True), 10**6, ExecutionContext()).value
    assert evaluator.is_guaranteed and 1.5 < value.low <= value.mean == 2 <= value.high < 2.5


def test_symmetric_table_pools_player_orders(write_table):
    table = TabularGame(path=write_table(create_dilemma_rows(4)), symmetric=True)
    assert simulate_table(table, [1, 1], False).utilities.tolist() == [[[0, 0], [5, 5]]]


def test_without_ranges_nothing_is_guaranteed(write_table):
    assert not DesignEvaluator(
        TabularGame(path=write_table(create_dilemma_rows(4))), EvaluationConfig(), PureNash()
    ).is_guaranteed


def test_every_row_counts_on_exactly_one_side(write_table):
    rows = [(0.1, "few", 0, 0)] * 6 + [(0.1, "many", 0, 2**n) for n in range(24)]
    table = TabularGame(path=write_table(rows, ["theta_fee", "strategy_1", "utility_1", "revenue"]))
    training, held_out = (int(4 * simulate_table(table, [1], side).objective.sum()) for side in (False, True))
    assert training & held_out == 0 and training | held_out == 2**24 - 1
    assert "from 6 rows, for (few)" in table.spec.caveats[1]


def test_draws_do_not_depend_on_how_they_are_chunked(write_table):
    rows = [(0.1, "few", 0, 0)] * 10 + [(0.1, "many", 0, n) for n in range(37)]
    table = TabularGame(path=write_table(rows, ["theta_fee", "strategy_1", "utility_1", "revenue"]))
    chunks = [
        table.simulate((0.1,), np.array([[1]]), RandomStream(0).take_slice(1, start)) for start in range(5)
    ]
    assert [chunk.objective.item() for chunk in chunks] == simulate_table(table, [1], False).objective[
        0
    ].tolist()


def test_one_row_per_profile_gives_an_estimate(write_table):
    table = TabularGame(
        path=write_table(create_dilemma_rows(1)), objective_range=[0, 9], utility_range=[0, 5]
    )
    evaluator = DesignEvaluator(table, EvaluationConfig(), PureNash())
    assert not evaluator.is_guaranteed
    assert (
        evaluator.measure_design((0.1,), RandomStream(0, held_out=True), 99, ExecutionContext()).value.mean
        == 2
    )


def test_designs_may_mix_numbers_and_names(write_table):
    designs = list(itertools.product([2, 10], ["first", "second"]))
    rows = [(rule, slots, "a", 0, 0) for slots, rule in designs]
    table = TabularGame(path=write_table(rows, ["Theta 1", "Theta 0", "Strategy 1", "Utility 1", "Revenue"]))
    assert table.spec.space.build_grid(3) == designs


def test_missing_profiles_are_named(write_table):
    with pytest.raises(InputError, match=r"no row for \(d c\) at θ = \[0.2\]; \(d d\) at θ = \[0.2\], and"):
        TabularGame(path=write_table(create_dilemma_rows(1, fees=(0.1, 0.2))[:-2]))


def test_a_value_out_of_range_names_its_row(write_table):
    with pytest.raises(InputError, match="row 4, column 'utility_1': '5' is above 4"):
        TabularGame(path=write_table(create_dilemma_rows(2)), utility_range=[0, 4])


@pytest.mark.parametrize(("decimal_mark", "expected_fee"), [("point", 1.25), ("comma", 1250)])
def test_decimal_mark_decides_an_ambiguous_column(write_table, decimal_mark, expected_fee):
    table = TabularGame(path=write_table(create_dilemma_rows(2, fees=["1.250"])), decimal_mark=decimal_mark)
    assert table.spec.space.designs == ((expected_fee,),)
