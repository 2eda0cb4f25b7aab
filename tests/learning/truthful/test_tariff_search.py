import itertools

import numpy as np
import pandas as pd
import pytest
import torch

from emdcli.domains.multi_item import MultiItem
from emdcli.learning.truthful import tariff_samples, tariff_trainer
from emdcli.learning.truthful.tariff import TariffSearch
from emdcli.learning.truthful.tariff_baselines import fit_baselines
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import InputError
from emdcli.runtime.random_streams import RandomStream
from emdcli.storage.checkpoints import FileCheckpointStore
from emdcli.values.csv_values import CsvValues
from emdcli.values.discrete import DiscreteValues
from emdcli.values.uniform import UniformValues


@pytest.fixture(autouse=True)
def reduce_sample_sizes(monkeypatch):
    monkeypatch.setattr(tariff_samples, "VALIDATION_VALUES", 2**17)
    monkeypatch.setattr(tariff_trainer, "BATCH_SIZE_RANGE", (256, 512))


def train_mechanism(setting, context=None, **options):
    search, context = TariffSearch(**{"rounds": 2, "steps": 60} | options), context or ExecutionContext()
    mechanism = search.build_mechanism(setting, context)
    return mechanism, search.fit_mechanism(mechanism, setting, context)


def evaluate_mechanism(mechanism, setting, profile_count=200_000):
    """The mean revenue and welfare on held-out profiles."""
    values = torch.tensor(setting.draw_profiles(RandomStream(0, held_out=True).take_slice(profile_count)))
    allocation, payments = mechanism(values)
    return payments.sum(1).mean().item(), (values * allocation).sum((1, 2)).mean().item()


def write_profiles(path, profiles):
    columns = {f"v_{i}_{j}": profiles[:, i, j] for i, j in np.ndindex(profiles.shape[1:])}
    pd.DataFrame(columns).to_csv(path, index=False)
    return MultiItem(bidders=profiles.shape[1], items=profiles.shape[2], values=CsvValues(path=str(path)))


@pytest.mark.parametrize("unit", [1e-4, 1, 1e6])
def test_one_bidder_and_two_items_reach_the_manelli_vincent_optimum_in_any_unit(unit):
    setting = MultiItem(bidders=1, values=UniformValues(high=unit))
    revenue, _ = evaluate_mechanism(train_mechanism(setting)[0], setting, 1_000_000)
    assert revenue / unit == pytest.approx((12 + 2 * 2**0.5) / 27, abs=0.002)


def test_three_bidders_and_ten_items_earn_more_than_published_truthful_auctions():
    setting = MultiItem(bidders=3, items=10)
    mechanism, result = train_mechanism(setting)
    assert evaluate_mechanism(mechanism, setting, 50_000)[0] > 5.9
    assert result.regime_count * 30 == len(result.tables["tariffs"])
    assert result.tables["worked_auction"].payment.sum() > 0


def test_unequal_bidders_earn_more_than_itemwise_myerson():
    setting = MultiItem(values=UniformValues(high=[[1], [4]]))
    assert evaluate_mechanism(train_mechanism(setting)[0], setting)[0] > 2.40  # Item-wise Myerson: 2.271.


def test_many_bidders_use_few_regimes_and_beat_itemwise_myerson():
    setting = MultiItem(bidders=8, items=20)
    mechanism, result = train_mechanism(setting, max_regimes=37, rounds=0)
    assert result.regime_count <= 37
    myerson = 20 * (7 / 9 + 0.5**8 / 9)
    assert evaluate_mechanism(mechanism, setting, 10_000)[0] > 1.02 * myerson


def test_fixed_tariff_count_of_one_finds_the_monopoly_reserve():
    mechanism, result = train_mechanism(MultiItem(bidders=1, items=1), tariff_count=1)
    assert set(result.tables["candidates"].regime_count.dropna()) == {1}
    allocation, payments = mechanism(torch.tensor([[[0.45]], [[0.55]]]))
    assert allocation.ravel().tolist() == [0, 1]
    assert payments[1].item() == pytest.approx(0.5, abs=0.02)


def test_itemwise_myerson_is_returned_where_it_earns_more():
    # Ironing makes the optimal auction of one item differ from every affine maximiser.
    setting = MultiItem(items=1, values=DiscreteValues(support=[3, 4, 5], probabilities=[0.6, 0.2, 0.2]))
    mechanism, result = train_mechanism(setting)
    assert mechanism.rule_name == result.to_summary()["tariff"]["rule"] == "itemwise_myerson"
    assert "tariffs" not in result.tables
    # The virtual values are 7/3, 3 and 5, and the highest is at most each with probability 0.36, 0.64 and 1.
    assert evaluate_mechanism(mechanism, setting)[0] == pytest.approx(0.84 + 0.84 + 1.8, abs=0.01)


def test_bundled_myerson_is_returned_where_one_tariff_earns_less():
    setting = MultiItem(bidders=1, items=10)
    mechanism, _ = train_mechanism(setting, tariff_count=1, rounds=0)
    assert mechanism.rule_name == "bundled_myerson"
    assert evaluate_mechanism(mechanism, setting)[0] == pytest.approx(3.4483, abs=0.01)


def test_yao_setting_earns_at_least_itemwise_myerson():
    mechanism, _ = train_mechanism(MultiItem(values=DiscreteValues()))
    profiles = torch.tensor(list(itertools.product([1.0, 2.0], repeat=4))).reshape(-1, 2, 2)
    assert 3 - 1e-9 <= mechanism(profiles.double())[1].sum(1).mean() <= 3.125


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (UniformValues(), {"vcg": 2 / 3, "itemwise_myerson": 5 / 6, "bundled_myerson": 0.8392}),
        (UniformValues(high=[[1], [4]]), {"itemwise_myerson": 2.271}),
        (UniformValues(high=[1, 4]), {"itemwise_myerson": 25 / 12}),
    ],
)
def test_fitted_baselines_earn_their_known_revenue(values, expected):
    setting = MultiItem(values=values)
    rules = fit_baselines(tariff_samples.draw_samples(setting, 0), setting.item_values)
    profiles = setting.draw_profiles(RandomStream(0).take_slice(100_000))
    for name, revenue in expected.items():
        payments = rules[name].compute_outcomes(profiles, setting.shape.low).payments
        assert payments.sum(1).mean() == pytest.approx(revenue, rel=0.006)


def test_correlated_file_beats_the_baselines_and_is_truthful_above_its_cap(tmp_path):
    rng = np.random.default_rng(0)
    profiles = rng.lognormal(0, 0.2, (6000, 1, 1)) * rng.random((6000, 2, 4)) * [1, 2, 3, 4]
    setting = write_profiles(tmp_path / "values.csv", profiles)
    mechanism, result = train_mechanism(setting, steps=30)
    assert mechanism.rule_name == "tariff"
    assert len(result.tables["candidates"].groupby(["share_bidders", "share_items"])) == 4
    baselines = fit_baselines(tariff_samples.draw_samples(setting, 0), setting.item_values)
    held_out = setting.draw_profiles(RandomStream(0, held_out=True).take_slice(3000))
    for rule in baselines.values():
        baseline_revenue = rule.compute_outcomes(held_out, setting.shape.low).payments.sum(1).mean()
        assert evaluate_mechanism(mechanism, setting, 3000)[0] > baseline_revenue

    values = torch.tensor(3 * setting.shape.high * rng.random((2000, 2, 4)))
    allocation, payments = mechanism(values)
    utilities = (values * allocation).sum(2) - payments
    assert utilities.min() >= -1e-12
    for misreport in (values.minimum(mechanism.high), 0.5 * values, 2 * values):
        allocation, payments = mechanism(torch.stack([misreport[:, 0], values[:, 1]], 1))
        assert ((values * allocation).sum(2) - payments - utilities)[:, 0].max() <= 1e-11


def test_shared_outputs_hold_no_value_of_a_file(tmp_path):
    profiles = np.random.default_rng(0).lognormal(3, 0.5, (400, 2, 2))
    setting = write_profiles(tmp_path / "values.csv", profiles)
    rules = fit_baselines(tariff_samples.draw_samples(setting, 0), setting.item_values)
    bids = train_mechanism(setting, steps=5)[1].tables["worked_auction"]["bid"].to_numpy()
    assert np.abs(profiles.reshape(-1, 4) - bids).max(1).min() > 1
    for name, values in (("itemwise_myerson", profiles), ("bundled_myerson", profiles.sum(2))):
        assert not np.isin(rules[name].thresholds, values).any()


def test_myerson_rule_keeps_the_price_points_of_a_file(tmp_path):
    profiles = np.random.default_rng(0).choice([19.99, 149.99], (400, 1, 1))
    setting = write_profiles(tmp_path / "values.csv", profiles)
    rules = fit_baselines(tariff_samples.draw_samples(setting, 0), setting.item_values)
    assert rules["itemwise_myerson"].thresholds.tolist() == [19.99, 149.99]


def test_file_rows_are_split_without_overlap_and_exclude_held_out_rows(tmp_path):
    setting = write_profiles(tmp_path / "values.csv", np.random.default_rng(0).random((200, 2, 2)))
    samples = tariff_samples.draw_samples(setting, 0)
    held_out = setting.draw_profiles(RandomStream(0, held_out=True).take_slice(100))
    rows = np.concatenate([samples.training, samples.validation, held_out])
    assert (len(samples.training), len(samples.validation), len(np.unique(rows, axis=0))) == (70, 30, 200)


@pytest.mark.parametrize("profiles", [np.ones((8, 2, 2)), np.arange(16.0).reshape(4, 2, 2)])
def test_constant_or_tiny_files_give_a_valid_mechanism(profiles, tmp_path):
    setting = write_profiles(tmp_path / "values.csv", profiles)
    revenue, welfare = evaluate_mechanism(train_mechanism(setting, steps=5)[0], setting, 2)
    assert 0 < revenue <= welfare


class InterruptingStore(FileCheckpointStore):
    """Checkpoints every step, and raises after `save_count` checkpoints."""

    def __init__(self, directory, save_count):
        super().__init__(directory)
        self.save_count = save_count

    def is_snapshot_due(self):
        return True

    def save_snapshot(self, name, arrays):
        super().save_snapshot(name, arrays)
        self.save_count -= 1
        if self.save_count == 0:
            raise KeyboardInterrupt


def test_result_depends_on_the_seed_but_not_on_workers_or_interruption(tmp_path):
    setting = MultiItem(items=5)
    expected = train_mechanism(setting, ExecutionContext(seed=3), steps=10)[1].tables["tariffs"]
    for save_count in (22, 40):
        with pytest.raises(KeyboardInterrupt):
            train_mechanism(
                setting, ExecutionContext(seed=3, store=InterruptingStore(tmp_path, save_count)), steps=10
            )
    resumed = train_mechanism(
        setting, ExecutionContext(seed=3, worker_count=2, store=FileCheckpointStore(tmp_path)), steps=10
    )[1]
    assert resumed.tables["tariffs"].equals(expected)
    # A complete set of checkpoints leaves no step to take.
    train_mechanism(setting, ExecutionContext(seed=3, store=InterruptingStore(tmp_path, 1)), steps=10)
    assert (
        not train_mechanism(setting, ExecutionContext(seed=4), steps=10)[1].tables["tariffs"].equals(expected)
    )


@pytest.mark.parametrize(
    ("options", "setting", "message"),
    [
        ({}, MultiItem(demand="unit"), "needs domain.demand=additive"),
        ({"tariff_count": 0}, MultiItem(), "search.tariff_count must be at least 1"),
        ({"steps": 0}, MultiItem(), "search.steps must be at least 1"),
        ({"tariff_count": 10**9}, MultiItem(), "lower search.tariff_count"),
        ({"tariff_count": 3, "max_regimes": 4}, MultiItem(), "needs at least 5 regimes"),
        ({"max_regimes": 10**9}, MultiItem(), "search.max_regimes must be at most"),
    ],
)
def test_invalid_settings_are_rejected_before_training(options, setting, message):
    with pytest.raises(InputError, match=message):
        TariffSearch(**options).build_mechanism(setting, ExecutionContext())
