import numpy as np
import pytest

from emdcli.domains.multi_item import MultiItem
from emdcli.mechanisms.truthful import vcg


@pytest.mark.parametrize(
    ("demand", "values", "revenue"),
    [
        ("additive", [[5, 1], [3, 2]], 3 + 1),
        ("unit", [[5, 1], [3, 2]], 1),
        ("exactly", [[5, 1], [3, 2]], 1),
        ("combinatorial", [[1, 1, 9], [4, 2, 5]], 5),
    ],
)
def test_revenue_matches_worked_examples(demand, values, revenue):
    assert vcg.compute_vcg_revenue(
        MultiItem(demand=demand).shape, np.array([values], float)
    ) == pytest.approx([revenue])


@pytest.mark.parametrize("domain", [{"demand": "unit"}, {"demand": "at_most", "k": 2}, {"demand": "exactly"}])
def test_matching_agrees_with_enumeration(domain, monkeypatch):
    setting = MultiItem(bidders=3, items=4, **domain)
    profiles = setting.sample_training_profiles(np.random.default_rng(0), 50)
    by_enumeration = vcg.compute_vcg_revenue(setting.shape, profiles)
    monkeypatch.setattr(vcg, "MAX_ENUMERATED_ASSIGNMENTS", 0)
    assert vcg.compute_vcg_revenue(setting.shape, profiles) == pytest.approx(by_enumeration)
