import numpy as np
import pytest

from emdcli.certification.baselines import BUNDLED, ITEMWISE, VCG, compute_baselines
from emdcli.domains.multi_item import MultiItem
from emdcli.runtime.random_streams import RandomStream
from emdcli.values.csv_values import CsvValues
from emdcli.values.discrete import DiscreteValues
from emdcli.values.scipy import ScipyValues
from emdcli.values.uniform import UniformValues

HELD_OUT = RandomStream(0, held_out=True)


def compute_mean_revenues(setting, sample_count=1):
    return {
        name: row.mean
        for name, row in compute_baselines(setting, HELD_OUT.take_slice(sample_count), 0.05).items()
    }


@pytest.mark.parametrize(
    ("bidders", "items", "itemwise", "bundled"),
    [
        (1, 2, 1 / 2, (2 / 3) ** 1.5),
        (2, 2, 5 / 6, 0.8392),
        (2, 3, 5 / 4, 1.2778),
        (1, 10, 5 / 2, 3.4483),
        (3, 10, 85 / 16, 5.0030),
        (5, 10, 215 / 32, 5.4560),
    ],
)
def test_uniform_baselines_match_exact_revenues(bidders, items, itemwise, bundled):
    revenues = compute_mean_revenues(MultiItem(bidders=bidders, items=items))
    assert revenues[VCG] == pytest.approx(items * (bidders - 1) / (bidders + 1), abs=1e-6)
    assert revenues[ITEMWISE] == pytest.approx(itemwise, abs=1e-6)
    assert revenues[BUNDLED] == pytest.approx(bundled, abs=6e-5)


def test_other_distributions_give_their_closed_forms():
    assert compute_mean_revenues(MultiItem(values=DiscreteValues())) == pytest.approx(
        {VCG: 2.5, ITEMWISE: 3, BUNDLED: 3}
    )
    unequal = MultiItem(items=1, values=UniformValues(high=[[1], [2]]))
    assert compute_mean_revenues(unequal)[ITEMWISE] == pytest.approx(31 / 48, abs=1e-6)
    exponential = compute_mean_revenues(MultiItem(bidders=1, values=ScipyValues(name="expon", cap=20)))
    golden = (1 + 5**0.5) / 2
    assert exponential[ITEMWISE] == pytest.approx(2 / np.e, abs=1e-5)
    assert exponential[BUNDLED] == pytest.approx(golden * (1 + golden) / np.exp(golden), abs=2e-4)


@pytest.mark.parametrize("demand", ["additive", "unit"])
def test_capped_baseline_lower_bounds_uncapped_revenue(demand):
    uncapped = compute_mean_revenues(MultiItem(demand=demand, values=UniformValues(high=4)), 20_000)
    rows = compute_baselines(
        MultiItem(demand=demand, values=UniformValues(high=4, cap=3)), HELD_OUT.take_slice(20_000), 0.05
    )
    for name, row in rows.items():
        assert 0 < row.low <= uncapped[name] and row.high is None and not row.is_exact


def test_other_demands_have_only_a_sampled_vcg():
    rows = compute_baselines(MultiItem(bidders=3, items=1, demand="unit"), HELD_OUT.take_slice(20_000), 0.05)
    assert list(rows) == [VCG] and not rows[VCG].is_exact and rows[VCG].low < 0.5 < rows[VCG].high


def test_csv_myerson_is_fitted_on_training_and_evaluated_on_held_out_rows(tmp_path):
    path = tmp_path / "values.csv"
    np.savetxt(path, np.random.default_rng(0).random(60), header="value", comments="")
    setting = MultiItem(bidders=1, items=1, values=CsvValues(path=str(path), cap=1))
    training, held_out = (
        setting.draw_profiles(stream.take_slice(30)).ravel() for stream in (RandomStream(0), HELD_OUT)
    )
    price = max(training, key=lambda price: price * np.mean(training >= price))
    assert compute_mean_revenues(setting, 30)[ITEMWISE] == pytest.approx(price * np.mean(held_out >= price))


@pytest.mark.parametrize(("shape", "cap", "is_exact"), [(1.5, 1e3, True), (3, 1e9, False)])
def test_long_tails_are_integrated_correctly_or_else_sampled(shape, cap, is_exact):
    setting = MultiItem(bidders=1, values=ScipyValues(name="lognorm", shapes=[shape], cap=cap))
    row = compute_baselines(setting, HELD_OUT.take_slice(1000), 0.05)[BUNDLED]
    assert (row.low == row.mean) == is_exact
    if is_exact:
        totals = np.sort(setting.draw_profiles(HELD_OUT.take_slice(1_000_000)).sum((1, 2)))
        assert row.mean == pytest.approx((totals * np.linspace(1, 0, len(totals))).max(), rel=0.005)
