import numpy as np
import pytest

from emdcli.domains.multi_item import MultiItem
from emdcli.runtime.errors import InputError
from emdcli.runtime.random_streams import RandomStream
from emdcli.values.discrete import DiscreteValues
from emdcli.values.uniform import UniformValues

TRUTHFUL = np.zeros((1, 2), dtype=np.int64)


def test_a_bundle_is_worth_its_items_plus_its_own_term():
    setting = MultiItem(demand="combinatorial", values=UniformValues(low=1, high=[[2, 2], [5, 5]], bundle=1))
    assert setting.shape.low.tolist() == [[1, 1, 1]] * 2 and setting.shape.high.tolist() == [
        [2, 2, 5],
        [5, 5, 11],
    ]
    profiles = setting.draw_profiles(RandomStream(0).take_slice(20_000))
    terms = profiles[..., 2] - profiles[..., :2].sum(2)
    assert np.abs(terms).max() <= 1 and np.cov(terms.T) == pytest.approx(np.eye(2) / 3, abs=0.01)


def test_item_reserves_earn_the_closed_form():
    revenue, utilities, _ = MultiItem().simulate((0.5, 0.0), TRUTHFUL, RandomStream(0).take_slice(100_000))
    assert revenue.mean() == pytest.approx(5 / 12 + 1 / 3, abs=0.004)
    assert utilities.mean(2)[0] == pytest.approx([1 / 12 + 1 / 6] * 2, abs=0.004)


def test_a_tie_sells_the_item_once_and_a_reserve_too_high_not_at_all():
    setting, draws = MultiItem(values=DiscreteValues()), RandomStream(0).take_slice(100)
    revenue, utilities, _ = setting.simulate((1.0, 9.0), TRUTHFUL, draws)
    assert np.array_equal(revenue[0] + utilities[0].sum(0), setting.draw_profiles(draws)[..., 0].max(1))


def test_reserves_are_only_for_additive_bidders():
    with pytest.raises(InputError, match="search=ama"):
        MultiItem(demand="unit").count_available_samples((0.5, 0.5), held_out=False)


@pytest.mark.parametrize(
    ("domain", "cause"),
    [
        ({"demand": "exactly", "k": 2, "items": 3}, "cannot each get 2 of 3"),
        ({"demand": "combinatorial", "items": 10**9}, "limit"),
        ({"bidders": 10**6}, "limit"),
        ({"items": 0}, "domain.items"),
        ({"demand": "units"}, "domain.demand"),
        ({"k": 1}, "domain.k has no use"),
        ({"demand": "at_most", "k": 0}, "domain.k"),
        ({"values": UniformValues(bundle=1)}, "values.bundle has no use"),
        ({"demand": "combinatorial", "values": UniformValues(bundle=1)}, "worth -1"),
    ],
)
def test_impossible_settings_are_refused(domain, cause):
    with pytest.raises(InputError, match=cause):
        MultiItem(**domain)
