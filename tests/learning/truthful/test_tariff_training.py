import numpy as np
import pytest

from emdcli.learning.truthful.tariff_regimes import (
    count_regimes,
    initialise_model,
    list_regimes,
    prune_regimes,
    split_regimes,
)
from emdcli.learning.truthful.tariff_samples import ProfilePool, Samples, ValueScales
from emdcli.learning.truthful.tariff_trainer import TariffTrainer
from emdcli.mechanisms.truthful.tariff_rule import TariffRule


def compute_smoothed_objective(reserves, fees, weights, profiles, low, shift, welfare_weight):
    def maximise(bids, shift=0.0):
        scores = (weights + shift)[:, None] * bids[:, None] - weights[:, None] * reserves
        return (scores.max(2, initial=0).sum(2) - fees).max(1).mean()

    objective = (1 + welfare_weight) * (maximise(profiles, shift) - maximise(profiles, -shift)) / (2 * shift)
    for bidder, weight in enumerate(weights):
        lowered = profiles.copy()
        lowered[:, bidder] = low[bidder]
        objective += (maximise(lowered) - maximise(profiles)) / weight
    return objective


@pytest.mark.parametrize("column_count", [1, 4])
def test_kernel_gradient_matches_finite_differences(column_count):
    rng = np.random.default_rng(column_count)
    low = rng.uniform(0, 0.5, (3, 4))
    profiles = low + rng.random((64, 3, 4))
    reserves, weights = rng.uniform(0.1, 1, (5, 3, column_count)), np.array([0.8, 1.0, 1.3])
    fees = TariffRule(reserves, np.zeros(5), weights).compute_regime_scores(profiles).mean(1)
    trainer = TariffTrainer(ProfilePool(Samples(profiles, profiles, False, False)), low, 0.3, 1)
    starts = np.arange(0, 64, 16)[:, None, None] + np.zeros((4, 3), np.int64)
    estimate = trainer.estimate_gradient(TariffRule(reserves, fees, weights), starts, 0.125)

    def evaluate(reserves, fees, log_weights):
        return compute_smoothed_objective(reserves, fees, np.exp(log_weights), profiles, low, 0.1, 0.3)

    point = [reserves, fees, np.log(weights)]
    assert estimate.objective == pytest.approx(evaluate(*point), abs=1e-4)
    for position, gradient in enumerate((estimate.by_reserve, estimate.by_fee, estimate.by_log_weight)):
        for index in np.ndindex(gradient.shape):
            moved = [array.copy() for array in point]
            moved[position][index] += 1e-7
            assert gradient[index] == pytest.approx((evaluate(*moved) - evaluate(*point)) / 1e-7, abs=1e-4)


def test_regime_sets_are_distinct_and_limit_the_deviations():
    assert len(np.unique(list_regimes(3, 4, 3, 0), axis=0)) == count_regimes(3, 4, 3) == 4**3
    regimes = list_regimes(10, 2, 2, 1)
    assert len(np.unique(regimes, axis=0)) == 1 + 10 + 45
    assert (regimes != 1).sum(1).max() == 2


def create_model(profiles):
    scales = ValueScales.from_profiles(profiles, True, True, 0.0)
    return initialise_model(list_regimes(3, 2, 3, 0), True, scales, profiles)


def test_every_initial_orbit_is_chosen_and_splits_keep_bidder_symmetry():
    rng = np.random.default_rng(0)
    profiles = rng.random((1000, 3, 6))
    model = create_model(profiles)
    assert np.bincount(model.orbits[model.rule.compute_regime_scores(profiles).argmax(0)]).min() > 150
    split = split_regimes(model, profiles, 20, 30, rng)
    assert 8 < len(split.orbits) <= 30
    payments = split.rule.compute_outcomes(profiles, np.zeros((3, 6))).payments
    for order in ([1, 0, 2], [1, 2, 0]):
        permuted = split.rule.compute_outcomes(profiles[:, order], np.zeros((3, 6))).payments
        np.testing.assert_allclose(permuted, payments[:, order], atol=1e-12)


def test_pruning_removes_only_the_unused_orbit():
    profiles = np.random.default_rng(0).random((1000, 3, 6))
    model = create_model(profiles)
    model.rule.fees[model.orbits == 1] += 100
    pruned = prune_regimes(model, profiles, np.zeros((3, 6)))
    np.testing.assert_array_equal(pruned.rule.reserves, model.rule.reserves[model.orbits != 1])
