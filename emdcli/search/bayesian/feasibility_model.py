"""Constrained expected improvement (Gardner et al. 2014; Gelbart, Snoek and Adams 2014)."""

from typing import Any

import numpy as np
from scipy.special import log_ndtr

from emdcli.runtime.arrays import Floats, Ints
from emdcli.search.bayesian.acquisition import compute_log_expected_improvement
from emdcli.search.bayesian.gaussian_process import GaussianProcess, NoiseModel
from emdcli.search.bayesian.kernels import MaternKernel
from emdcli.search.proposals import Observations

NOTES_KEY = "constraint_scores"


class FeasibilityModel:
    """One Gaussian process per constraint, if there are any, fitted to the slacks of `rows`."""

    def __init__(self, observations: Observations, rows: Ints) -> None:
        cube, slacks = observations.cube, observations.slacks[rows]
        self._is_feasible = (slacks >= 0).all(axis=1)
        kernel, noise = MaternKernel(cube.axis_count), NoiseModel(is_fitted=True)
        warm_starts = observations.notes.get(NOTES_KEY) or [None] * slacks.shape[1]
        self._models = [
            GaussianProcess(
                cube, kernel, observations.points[rows], targets, noise, warm_start, observations.is_refit_due
            )
            for targets, warm_start in zip(slacks.T, warm_starts, strict=True)
        ]

    @property
    def notes(self) -> dict[str, Any]:
        """The hyperparameters, as the next step's warm start."""
        scores = [model.standardized_hyperparameters.tolist() for model in self._models]
        return {NOTES_KEY: scores} if scores else {}

    def compute_log_acquisition(self, points: Floats, mean: Floats, std: Floats, targets: Floats) -> Floats:
        """Return log(expected improvement × probability of feasibility) at `points` (n, axes).

        `mean` and `std` (n,) are the objective's posterior. The improvement is over the best feasible one of
        `targets` (rows,); if none is feasible, the probability alone is maximised.
        """
        acquisition = np.zeros(len(points))
        if self._is_feasible.any():
            acquisition = compute_log_expected_improvement(mean, std, targets[self._is_feasible].max())
        for model in self._models:
            acquisition += log_ndtr(np.divide(*model.predict_posterior(points)))
        return acquisition
