"""Domain-independent Bayesian optimisation of noisy objectives with small discontinuities."""

from dataclasses import dataclass

import numpy as np

from emdcli.runtime.arrays import Floats, Ints
from emdcli.search.bayesian.acquisition import rank_candidates
from emdcli.search.bayesian.feasibility_model import FeasibilityModel
from emdcli.search.bayesian.gaussian_process import GaussianProcess, NoiseModel
from emdcli.search.bayesian.kernels import AnovaKernel
from emdcli.search.proposals import Observations, Proposal
from emdcli.search.random_search import ModelSearch
from emdcli.search.unit_cube import UnitCubeTransform

EXPLORATION_FACTORS = (2.0, 1.0, 2.0, 0.3)
"""Factors on the posterior standard deviation, used cyclically. A fitted model is overconfident, so most
steps explore; the last exploits, to measure a design that can be recommended."""
BOUNDARY_PENALTY_SCALE = 30
"""The weight of the interior prior is this scale divided by the number of observations."""
LOCAL_START_COUNT, UNIFORM_START_COUNT = 144, 48


@dataclass(kw_only=True)
class AdaptiveSearch(ModelSearch):
    """A Gaussian process with an ANOVA kernel on warped targets, and log expected improvement."""

    def propose_candidates(self, observations: Observations, rng: np.random.Generator) -> Proposal:
        cube, observation_count = observations.cube, len(observations.points)
        model, rows, means = _fit_model(observations, observations.is_refit_due)
        feasibility = FeasibilityModel(observations, rows)
        exploration_factor = EXPLORATION_FACTORS[observation_count % len(EXPLORATION_FACTORS)]
        # Exploitation steps have no penalty, so that an optimum on the boundary is still found.
        boundary_penalty = BOUNDARY_PENALTY_SCALE / observation_count if exploration_factor >= 1 else 0.0

        def compute_acquisition(points: Floats) -> Floats:
            mean, std = model.predict_posterior(points)
            improvement = feasibility.compute_log_acquisition(points, mean, exploration_factor * std, means)
            return improvement + boundary_penalty * _compute_log_interior_prior(cube, points)

        best_row = rows[observations.penalize_values(means, rows).argmax()]
        incumbent = np.tile(observations.points[best_row], (LOCAL_START_COUNT, 1))
        local_starts = cube.perturb_points(
            incumbent, np.geomspace(0.02, 0.5, LOCAL_START_COUNT)[:, None], rng
        )
        starts = np.vstack([local_starts, rng.random((UNIFORM_START_COUNT, cube.axis_count))])
        ranked = rank_candidates(cube, compute_acquisition, starts, [0.15, 0.07, 0.03, 0.015], rng)
        return Proposal(ranked, {"scores": model.standardized_hyperparameters.tolist()} | feasibility.notes)

    def select_best_row(self, observations: Observations) -> int:
        """Return the row with the highest posterior mean; the highest measured value is biased upward."""
        _, rows, means = _fit_model(observations, refit=True)
        # The model smooths over a discontinuity, so exclude designs whose intervals show that they are worse.
        _, low, high = observations.intervals[rows].T
        return int(rows[np.where(high >= low.max(), means, -np.inf).argmax()])


def _fit_model(observations: Observations, refit: bool) -> tuple[GaussianProcess, Ints, Floats]:
    """Return the model, its training rows and its means there. The fitted noise absorbs small jumps."""
    cube, rows = observations.cube, observations.select_model_rows()
    points, targets = observations.points[rows], _warp_targets(observations.values[rows])
    model = GaussianProcess(
        cube,
        AnovaKernel(cube.axis_count),
        points,
        targets,
        NoiseModel(is_fitted=True),
        observations.notes.get("scores"),
        refit,
    )
    return model, rows, model.predict_training_means()


def _warp_targets(values: Floats) -> Floats:
    """Apply a logarithmic warp that expands differences near the maximum and compresses the rest."""
    shortfalls = values.max() - values
    return -np.log1p(shortfalls / (np.median(shortfalls) or shortfalls.max() or 1.0))


def _compute_log_interior_prior(cube: UnitCubeTransform, points: Floats) -> Floats:
    """Return a log prior that is low near the boundary, where variance is high but information gain low."""
    ordered = points[:, ~cube.is_categorical]
    return np.log(4 * ordered * (1 - ordered) + 0.05).sum(axis=1)
