import numpy as np
import pytest
from scipy import integrate, optimize, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from emdcli.games.design_space import DesignSpace, Parameter
from emdcli.search.bayesian.acquisition import compute_log_expected_improvement, rank_candidates
from emdcli.search.bayesian.gaussian_process import GaussianProcess, NoiseModel
from emdcli.search.bayesian.kernels import AnovaKernel, MaternKernel
from emdcli.search.proposals import MAX_MODEL_POINTS, Observations
from emdcli.search.unit_cube import UnitCubeTransform

CUBE = UnitCubeTransform(DesignSpace(tuple(Parameter(name) for name in "xyz")))
POINTS = np.random.default_rng(0).random((30, 3))
TARGETS = np.sin(4 * POINTS[:, 0]) + POINTS[:, 1] ** 2


@pytest.mark.parametrize("kernel", [MaternKernel, AnovaKernel])
@pytest.mark.parametrize("noise", [NoiseModel(known_variance=0.01), NoiseModel(is_fitted=True)])
def test_loss_gradient_matches_finite_differences(kernel, noise):
    model = GaussianProcess(CUBE, kernel(3), POINTS, TARGETS, noise, None)
    values = np.random.default_rng(1).normal(size=len(model.standardized_hyperparameters)) / 2
    numerical = optimize.approx_fprime(values, lambda x: model.compute_loss(x)[0], 1e-6)
    assert model.compute_loss(values)[1] == pytest.approx(numerical, abs=1e-3)


def test_posterior_agrees_with_scikit_learn():
    variances, kernel = np.linspace(0.01, 0.1, 30), MaternKernel(3)
    model = GaussianProcess(CUBE, kernel, POINTS, TARGETS, NoiseModel(known_variance=variances), None)
    *lengths, scale = np.exp(kernel.prior_mean + kernel.prior_std * model.standardized_hyperparameters[:-1])
    constant_mean = model.predict_posterior(np.full((1, 3), 1e3))[0]
    reference_kernel = scale * TARGETS.var() * kernels.Matern(lengths, nu=2.5)
    reference = GaussianProcessRegressor(reference_kernel, alpha=variances, optimizer=None).fit(
        POINTS, TARGETS - constant_mean
    )
    points = np.random.default_rng(2).random((20, 3))
    mean, std = reference.predict(points, return_std=True)
    np.testing.assert_allclose(model.predict_posterior(points), (mean + constant_mean, std), atol=1e-4)


@pytest.mark.parametrize("noise", [NoiseModel(known_variance=0.01), NoiseModel(is_fitted=True)])
def test_training_means_equal_the_posterior_at_the_training_points(noise):
    model = GaussianProcess(CUBE, AnovaKernel(3), POINTS, TARGETS, noise, None)
    assert model.predict_training_means() == pytest.approx(model.predict_posterior(POINTS)[0], abs=1e-8)


def test_hyperparameters_change_only_in_a_refit():
    arguments, start = (CUBE, MaternKernel(3), POINTS, TARGETS, NoiseModel()), [0.5] * 5
    assert GaussianProcess(*arguments, start, refit=False).standardized_hyperparameters.tolist() == start
    assert GaussianProcess(*arguments, start).standardized_hyperparameters.tolist() != start
    assert GaussianProcess(*arguments, None, refit=False).standardized_hyperparameters.any()


def test_fitted_noise_reduces_prediction_error():
    noisy = TARGETS + np.random.default_rng(3).normal(0, 0.2, 30)
    mean, _ = GaussianProcess(
        CUBE, AnovaKernel(3), POINTS, noisy, NoiseModel(is_fitted=True), None
    ).predict_posterior(POINTS)
    assert np.std(mean - TARGETS) < 0.8 * np.std(noisy - TARGETS)


@pytest.mark.parametrize("mean", [-12.0, -1.0, 1.0, 1.5, 9.0])
def test_expected_improvement_matches_its_integral(mean):
    expected, _ = integrate.quad(lambda y: (y - 1) * stats.norm.pdf(y, mean, 2), 1, 40, epsabs=0)
    assert compute_log_expected_improvement(np.array([mean]), np.array([2.0]), 1) == pytest.approx(
        np.log(expected)
    )


def test_log_expected_improvement_does_not_underflow():
    values = compute_log_expected_improvement(-np.geomspace(10, 1e5, 50), np.ones(50), 0)
    assert np.isfinite(values).all() and (np.diff(values) < 0).all()


def test_candidate_ranking_converges_to_maximum():
    rng, peak = np.random.default_rng(0), np.array([0.3, 1.0, 0.62])
    ranked = rank_candidates(
        CUBE, lambda x: -CUBE.compute_distances(peak, x), rng.random((256, 3)), [0.1, 0.02], rng
    )
    assert ranked[0] == pytest.approx(peak, abs=0.01)


def test_model_rows_are_best_and_latest():
    decreasing = -np.arange(1000.0)[:, None].repeat(3, axis=1)
    half = MAX_MODEL_POINTS // 2
    rows = Observations(CUBE, np.zeros((1000, 3)), decreasing, {}, None, 0.1).select_model_rows()
    assert rows.tolist() == [*range(half), *range(1000 - half, 1000)]
