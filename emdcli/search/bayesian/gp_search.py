"""The Gaussian-process searches of Areyan Viqueira et al. 2019."""

from dataclasses import dataclass

import numpy as np

from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import require_choice, require_input
from emdcli.search.bayesian.acquisition import rank_candidates
from emdcli.search.bayesian.feasibility_model import FeasibilityModel
from emdcli.search.bayesian.gaussian_process import GaussianProcess, NoiseModel
from emdcli.search.bayesian.interval_density import compute_interval_density
from emdcli.search.bayesian.kernels import MaternKernel
from emdcli.search.proposals import Observations, Proposal
from emdcli.search.random_search import ModelSearch
lazy from emdcli.games.evaluation import DesignEvaluator

START_COUNT = 128
"""The number of uniform candidates, and of perturbations of the best designs."""


@dataclass(kw_only=True)
class GaussianProcessSearch(ModelSearch):
    """A Gaussian process with a Matérn 5/2 kernel, and expected improvement."""

    reading: str = "value"
    """What is modelled: the measured `value`, the interval's `mean` μ*, or `noisy`: μ* with variance σ*²."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("search.reading", self.reading, ("value", "mean", "noisy"))

    def count_designs(self, evaluator: DesignEvaluator) -> int:
        require_input(
            self.reading == "value" or evaluator.spec.objective_range is not None,
            "search=gp_m and gp_n need the objective's range: declare it, or use search=gp or adaptive",
        )
        return super().count_designs(evaluator)

    def build_targets(self, observations: Observations, rows: Ints) -> tuple[Floats, NoiseModel]:
        """Return the regression targets (rows,) and their noise model, according to `reading`."""
        if self.reading == "value" or observations.bounds is None:
            return observations.values[rows], NoiseModel()
        intervals = observations.intervals[rows, 1:].tolist()
        densities = [
            compute_interval_density(low, high, observations.bounds, observations.delta)
            for low, high in intervals
        ]
        means, stds = np.array(densities)[:, :2].T
        return means, NoiseModel(known_variance=stds**2 if self.reading == "noisy" else 0.0)

    def propose_candidates(self, observations: Observations, rng: np.random.Generator) -> Proposal:
        cube, rows = observations.cube, observations.select_model_rows()
        points, (targets, noise) = observations.points[rows], self.build_targets(observations, rows)
        model = GaussianProcess(
            cube,
            MaternKernel(cube.axis_count),
            points,
            targets,
            noise,
            observations.notes.get("scores"),
            observations.is_refit_due,
        )
        feasibility = FeasibilityModel(observations, rows)

        def compute_acquisition(candidates: Floats) -> Floats:
            return feasibility.compute_log_acquisition(
                candidates, *model.predict_posterior(candidates), targets
            )

        incumbents = points[
            rng.choice(np.argsort(-observations.penalize_values(targets, rows))[:3], START_COUNT)
        ]
        starts = np.vstack(
            [rng.random((START_COUNT, cube.axis_count)), cube.perturb_points(incumbents, 0.1, rng)]
        )
        ranked = rank_candidates(cube, compute_acquisition, starts, [0.1, 0.04, 0.015], rng)
        return Proposal(ranked, {"scores": model.standardized_hyperparameters.tolist()} | feasibility.notes)
