import numpy as np
import pytest

from emdcli.certification.optima import SINGLE_BIDDER_OPTIMA, find_known_optimum
from emdcli.domains.multi_item import MultiItem
from emdcli.values.discrete import DiscreteValues
from emdcli.values.scipy import ScipyValues
from emdcli.values.uniform import UniformValues


@pytest.mark.parametrize("case", [case for case, optimum in SINGLE_BIDDER_OPTIMA.items() if optimum.menu])
@pytest.mark.parametrize("scale", [1, 100])
def test_menu_revenue_matches_optimum(case, scale):
    values = UniformValues(low=scale * case.low, high=scale * np.array(case.high))
    setting = MultiItem(bidders=1, demand=case.demand, values=values)
    optimum = find_known_optimum(setting, case.distance)
    # A low-discrepancy sequence: a square grid would put whole diagonals on a region's boundary.
    quantiles = np.arange(100_000)[:, None] * np.sqrt([2, 3]) % 1
    menu = np.array(optimum.menu)
    utility = setting.item_values.compute_quantiles(quantiles[:, None])[:, 0] @ menu[:, :2].T - menu[:, 2]
    assert menu[utility.argmax(1), 2].mean() == pytest.approx(optimum.revenue, rel=1e-3)
    assert utility.max(1).min() >= 0


def test_unit_demand_optima_match_pavlov():
    setting = MultiItem(bidders=1, demand="unit", values=UniformValues(low=2, high=3))
    revenues = [find_known_optimum(setting, distance).revenue for distance in (None, 1, 0)]
    assert revenues == pytest.approx([2.133132, 2.133132, 2.059058], abs=1e-6)
    assert find_known_optimum(setting, 0.5) is None


@pytest.mark.parametrize(
    "domain",
    [
        {},
        {"bidders": 1, "items": 4},
        {"bidders": 1, "demand": "exactly", "k": 2},
        {"bidders": 1, "demand": "combinatorial"},
        {"bidders": 1, "values": UniformValues(low=0.5)},
        {"bidders": 1, "values": UniformValues(high=1.02, cap=1)},
        {"bidders": 1, "values": ScipyValues(name="beta", shapes=[2, 2])},
        {"values": DiscreteValues(probabilities=[0.4, 0.6])},
        {"values": DiscreteValues(support=[1, 3])},
    ],
)
def test_no_optimum_is_claimed_for_a_similar_setting(domain):
    assert find_known_optimum(MultiItem(**domain)) is None
