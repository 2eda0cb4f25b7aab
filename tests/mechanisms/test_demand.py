import numpy as np
import pytest

from emdcli.mechanisms.demand import get_demand_type, validate_demand


@pytest.mark.parametrize(
    ("demand_id", "capacity", "good_count", "max_value"),
    [
        ("additive", 3, 3, 6),
        ("unit", 1, 3, 3),
        ("at_most", 2, 3, 5),
        ("exactly", 2, 3, 5),
        ("combinatorial", 3, 7, 7),
    ],
)
def test_capacity_good_count_and_max_value(demand_id, capacity, good_count, max_value):
    demand = get_demand_type(demand_id)
    assert validate_demand(1, 3, demand_id, 2) == (capacity, good_count)
    assert demand.build_good_matrix(3).shape == (good_count, 3)
    assert demand.compute_max_values(1.0 + np.arange(good_count)[None], capacity).tolist() == [max_value]


def test_bundles_are_in_binary_order():
    assert get_demand_type("combinatorial").build_good_matrix(2).tolist() == [[1, 0], [0, 1], [1, 1]]
