"""Gaussian-process regression (Rasmussen and Williams 2006, chapters 2 and 5)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import minimize

from emdcli.runtime.arrays import Floats
from emdcli.runtime.errors import EmdError
from emdcli.search.bayesian.kernels import Kernel, VectorJacobianProduct
from emdcli.search.unit_cube import UnitCubeTransform

JITTER = 1e-6
RELATIVE_JITTERS = (0.0, 1e-8, 1e-6, 1e-4, 1e-2)
MAX_STANDARD_SCORE = 4.0
COLD_ITERATIONS, WARM_ITERATIONS = 20, 3


class NoiseModel(NamedTuple):
    """Each target's noise variance: `known_variance`, in squared target units, plus a shared fitted term."""

    known_variance: Floats | float = 0.0
    is_fitted: bool = False


class Factorization(NamedTuple):
    """The terms of the posterior that depend on the hyperparameters."""

    inverse_cholesky: Floats
    """The inverse of the covariance matrix's Cholesky factor."""
    constant_mean: float
    """The maximum-likelihood constant mean."""
    weights: Floats
    vjp: VectorJacobianProduct


def compute_inverse_cholesky(covariances: Floats, noise_variances: Floats | float) -> Floats:
    """Return L⁻¹, where LLᵀ = `covariances` + diag(`noise_variances`).

    Rounding can make the matrix of near-duplicate points indefinite; its diagonal is then increased.

    Raises:
        EmdError: the matrix is not finite, or is not positive definite with the largest jitter.
    """
    for jitter in RELATIVE_JITTERS:
        matrix = covariances.copy()
        matrix.flat[:: len(matrix) + 1] += noise_variances + jitter * covariances[0, 0]
        factor, status = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        if status == 0:
            inverse, status = lapack.dtrtri(factor, lower=True, overwrite_c=True)
            # Some LAPACK builds pass NaN through with status 0; it then reaches the last pivot.
            if status == 0 and np.isfinite(inverse[-1, -1]):
                return inverse
    raise EmdError(f"the Gaussian process's covariance is not positive definite (LAPACK status {status})")


class GaussianProcess:
    """A posterior over standardised targets, with hyperparameters near their posterior mode.

    `standardized_hyperparameters` are the log hyperparameters, the noise variance last, in prior standard
    deviations from the prior mean.

    Args:
        points: the inputs in the unit cube, (n, axes).
        targets: (n,).
        standardized: the previous step's `standardized_hyperparameters`, or None. From this warm start a
            few L-BFGS iterations suffice for one more observation.
        refit: False keeps `standardized` unchanged, unless it is None.
    """

    def __init__(
        self,
        cube: UnitCubeTransform,
        kernel: Kernel,
        points: Floats,
        targets: Floats,
        noise: NoiseModel,
        standardized: Sequence[float] | None,
        refit: bool = True,
    ) -> None:
        self._cube, self._kernel, self._points = cube, kernel, points
        self._squared_differences = cube.compute_squared_differences(points, points)
        self._target_mean, self._target_std = targets.mean(), targets.std() or 1.0
        self._targets = (targets - self._target_mean) / self._target_std
        self._noise = NoiseModel(noise.known_variance / self._target_std**2 + JITTER, noise.is_fitted)
        self._prior_mean = np.append(kernel.prior_mean, np.log(3e-3))
        self._prior_std = np.append(kernel.prior_std, 2.0)
        if standardized is None:
            fitted = self._fit_hyperparameters(np.zeros(len(self._prior_mean)), COLD_ITERATIONS)
        elif refit:
            fitted = self._fit_hyperparameters(np.array(standardized), WARM_ITERATIONS)
        else:
            fitted = np.array(standardized)
        self.standardized_hyperparameters = fitted
        self._hyperparameters = self._compute_hyperparameters(self.standardized_hyperparameters)
        self._factorization = self._factorize_covariance(self._hyperparameters)
        self._prior_variance = kernel(self._hyperparameters[:-1], self._squared_differences[:, :1, :1])[
            0
        ].item()

    def _fit_hyperparameters(self, start: Floats, iteration_count: int) -> Floats:
        bounds = [(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)] * len(start)
        options = {"maxiter": iteration_count, "ftol": 1e-4}
        return minimize(
            self.compute_loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
        ).x

    def _compute_noise_variances(self, hyperparameters: Floats) -> Floats | float:
        return self._noise.known_variance + hyperparameters[-1] * self._noise.is_fitted

    def _compute_hyperparameters(self, standardized: Floats) -> Floats:
        return np.exp(self._prior_mean + self._prior_std * standardized)

    def _factorize_covariance(self, hyperparameters: Floats) -> Factorization:
        covariances, vjp = self._kernel(hyperparameters[:-1], self._squared_differences)
        inverse_cholesky = compute_inverse_cholesky(
            covariances, self._compute_noise_variances(hyperparameters)
        )
        ones, targets = inverse_cholesky.sum(axis=1), inverse_cholesky @ self._targets
        constant_mean = float(ones @ targets / (ones @ ones))
        return Factorization(
            inverse_cholesky, constant_mean, (targets - constant_mean * ones) @ inverse_cholesky, vjp
        )

    def compute_loss(self, standardized: Floats) -> tuple[float, Floats]:
        """Return the negative log posterior of `standardized`, up to a constant, and its gradient."""
        hyperparameters = self._compute_hyperparameters(standardized)
        inverse_cholesky, constant_mean, weights, vjp = self._factorize_covariance(hyperparameters)
        quadratic_form = weights @ (self._targets - constant_mean)
        loss = (quadratic_form + standardized @ standardized) / 2 - np.log(inverse_cholesky.diagonal()).sum()
        covariance_gradient = inverse_cholesky.T @ inverse_cholesky - np.outer(weights, weights)
        gradient = np.append(
            vjp(covariance_gradient),
            hyperparameters[-1] * self._noise.is_fitted * covariance_gradient.trace(),
        )
        return loss, gradient * self._prior_std / 2 + standardized

    def predict_training_means(self) -> Floats:
        """Return the posterior mean (n,) at the training points: the targets minus their estimated noise."""
        residuals = self._compute_noise_variances(self._hyperparameters) * self._factorization.weights
        return self._target_mean + self._target_std * (self._targets - residuals)

    def predict_posterior(self, points: Floats) -> tuple[Floats, Floats]:
        """Return the latent function's mean and standard deviation, each (n,), at `points` (n, axes)."""
        inverse_cholesky, constant_mean, weights, _ = self._factorization
        cross, _ = self._kernel(
            self._hyperparameters[:-1], self._cube.compute_squared_differences(points, self._points)
        )
        explained = blas.dtrmm(1.0, inverse_cholesky, cross.T, lower=True)
        variance = self._prior_variance - np.einsum("ij,ij->j", explained, explained)
        return self._target_mean + self._target_std * (
            constant_mean + cross @ weights
        ), self._target_std * np.sqrt(variance.clip(1e-12))
