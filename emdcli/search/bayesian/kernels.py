"""Covariance functions, each with a log-normal prior on its hyperparameters."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from emdcli.runtime.arrays import Floats

type VectorJacobianProduct = Callable[[Floats], Floats]
"""Maps a gradient with respect to the covariances to one with respect to the log hyperparameters."""


class Kernel(Protocol):
    prior_mean: Floats
    prior_std: Floats
    """Of the log hyperparameters, for points in the unit cube and standardised targets."""

    def __call__(
        self, hyperparameters: Floats, squared_differences: Floats
    ) -> tuple[Floats, VectorJacobianProduct]:
        """Return the covariances (m, n) for `squared_differences` (axes, m, n), and their VJP."""


class MaternKernel:
    """Matérn 5/2: s (1 + r + r²/3) exp(−r), where r² = 5 Σ (difference / length)².

    Hyperparameters: a length per axis, then s.
    """

    def __init__(self, axis_count: int) -> None:
        # Points lie further apart in more dimensions, so lengths grow with them.
        self.prior_mean = np.append(np.full(axis_count, np.log(0.3 * np.sqrt(axis_count))), 0.0)
        self.prior_std = np.append(np.full(axis_count, 0.75), 1.0)

    def __call__(
        self, hyperparameters: Floats, squared_differences: Floats
    ) -> tuple[Floats, VectorJacobianProduct]:
        rates = 5 / hyperparameters[:-1] ** 2
        flat = squared_differences.reshape(len(rates), -1)
        squared = (rates @ flat).reshape(squared_differences.shape[1:])
        r = np.sqrt(squared)
        decay = hyperparameters[-1] * np.exp(-r)
        covariances = (1 + r + squared / 3) * decay

        def compute_vjp(cotangent: Floats) -> Floats:
            lengths = rates / 3 * (flat @ (cotangent * (1 + r) * decay).ravel())
            return np.append(lengths, np.vdot(cotangent, covariances))

        return covariances, compute_vjp


class AnovaKernel:
    """s Π (1 − w + w k) over the axes, where k = 1 / (1 + difference² / (2 length²)).

    The expansion is a constant, main effects, and interactions that decay with their order if the weights w
    are small. An axis can therefore have both a small effect and a short length scale, and its main effect
    generalises across the other axes.

    Hyperparameters: a length per axis, the odds w / (1 − w) per axis, a common factor for each of the two
    (a hierarchical prior across axes), then s.
    """

    def __init__(self, axis_count: int) -> None:
        self.prior_mean = np.append(
            np.zeros(2 * axis_count), np.log([0.3, min(0.3, 2.4 / max(axis_count, 1)), 1.0])
        )
        self.prior_std = np.append(np.repeat([0.3, 1.0], axis_count), [0.5, 1.0, 1.0])

    def __call__(
        self, hyperparameters: Floats, squared_differences: Floats
    ) -> tuple[Floats, VectorJacobianProduct]:
        lengths, odds = hyperparameters[:-3].reshape(2, -1) * hyperparameters[-3:-1, None]
        weights = odds / (1 + odds)
        # Each factor is (1 − w) (1 + odds × k). One buffer for all axes stays in the CPU cache.
        scales = 2 * lengths**2
        covariances = np.full(squared_differences.shape[1:], hyperparameters[-1] * (1 - weights).prod())
        factor = np.empty_like(covariances)
        for differences, scale, axis_odds in zip(squared_differences, scales, odds, strict=True):
            np.divide(axis_odds * scale, np.add(differences, scale, out=factor), out=factor)
            factor += 1
            covariances *= factor

        def compute_vjp(cotangent: Floats) -> Floats:
            weighted = cotangent * covariances
            dissimilarity = squared_differences / (squared_differences + scales[:, None, None])
            terms = weighted * dissimilarity / (1 - weights[:, None, None] * dissimilarity)
            totals = terms.sum(axis=(1, 2))
            length_gradient = 2 * weights * (totals - np.einsum("aij,aij->a", terms, dissimilarity))
            odds_gradient = -weights * (1 - weights) * totals
            return np.concatenate(
                [length_gradient, odds_gradient, [length_gradient.sum(), odds_gradient.sum(), weighted.sum()]]
            )

        return covariances, compute_vjp
