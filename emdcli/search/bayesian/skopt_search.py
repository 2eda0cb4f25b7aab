"""The scikit-optimize baseline."""

import warnings
from dataclasses import dataclass

import numpy as np
lazy from skopt import Optimizer
lazy from skopt.space import Categorical, Dimension, Integer, Real, Space
lazy from skopt.utils import cook_estimator

from emdcli.runtime.errors import require_input
from emdcli.search.proposals import Observations, Proposal
from emdcli.search.random_search import ModelSearch
from emdcli.search.unit_cube import UnitCubeTransform

MAX_BUDGET = 1000
"""The cost of a step is cubic in the number of measurements."""


@dataclass(kw_only=True)
class SkoptSearch(ModelSearch):
    """scikit-optimize's `Optimizer` with its default settings. Constraints enter as a penalty."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_input(
            self.budget <= MAX_BUDGET,
            f"search.budget is at most {MAX_BUDGET:,} for search=skopt; use search=gp or adaptive",
        )

    def propose_candidates(self, observations: Observations, rng: np.random.Generator) -> Proposal:
        cube = observations.cube
        space, random_state = create_skopt_space(cube), np.random.RandomState(int(rng.integers(2**31)))
        # The default estimator, built here: Optimizer would pass it n_jobs, which scikit-learn rejects.
        estimator = cook_estimator("GP", space, random_state=random_state.randint(0, np.iinfo(np.int32).max))
        optimizer = Optimizer(space, estimator, n_initial_points=1, random_state=random_state)
        # The model is refitted at each step; the only state is that of the `gp_hedge` portfolio.
        if observations.notes:
            optimizer.gains_ = np.array(observations.notes["gains"])
            optimizer.next_xs_ = np.array(observations.notes["nominees"])
        values = observations.penalize_values(observations.values)
        with warnings.catch_warnings(action="ignore"):
            optimizer.tell([cube.to_codes(point) for point in observations.points], (-values).tolist())
            point = cube.from_codes(optimizer.ask())
        ranked = (
            point[None]
            if cube.listed_points is None
            else cube.listed_points[cube.compute_distances(point, cube.listed_points).argsort()]
        )
        notes = {"gains": optimizer.gains_.tolist(), "nominees": np.array(optimizer.next_xs_).tolist()}
        return Proposal(ranked, notes)


def create_skopt_space(cube: UnitCubeTransform) -> Space:
    """Return the space of `cube`'s codes."""
    axes = zip(cube.level_counts.tolist(), cube.is_categorical, strict=True)
    return Space([_create_dimension(*axis) for axis in axes])


def _create_dimension(level_count: int, is_unordered: bool) -> Dimension:
    if is_unordered or level_count == 1:
        return Categorical(range(level_count))
    return Integer(0, level_count - 1) if level_count else Real(0.0, 1.0)
