"""The problems and the peer that the search benchmarks share."""

import zlib
from dataclasses import dataclass

import numpy as np
import optuna

from emdcli.games.design_space import DesignSpace, Parameter, Theta
from emdcli.games.roles import RoleStructure
from emdcli.games.simulated_game import GameSpec, Samples
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.random_streams import StreamSlice
from emdcli.search.proposals import Observations, Proposal
from emdcli.search.random_search import ModelSearch
from emdcli.statistics.intervals import Range

HARTMANN_WEIGHTS = np.array([1.0, 1.2, 3.0, 3.2])
HARTMANN_SCALES = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
HARTMANN_CENTERS = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)
HARTMANN_MAXIMIZER = (0.20169, 0.150011, 0.476874, 0.275332, 0.311652, 0.6573)


def evaluate_hartmann(theta: Theta | Floats) -> float:
    offsets = np.array(theta) - HARTMANN_CENTERS
    return float(HARTMANN_WEIGHTS @ np.exp(-(HARTMANN_SCALES * offsets**2).sum(axis=1)))


class NoisyHartmann:
    """Hartmann-6, to be maximised, plus standard normal noise that common draws do not cancel."""

    spec = GameSpec(
        RoleStructure.create_symmetric(1, ["play"]),
        DesignSpace(tuple(Parameter(f"x{axis}") for axis in range(6))),
        objective_range=Range(-10, 14),
        utility_range=Range(0, 1),
    )

    def simulate(self, theta: Theta, profiles: Ints, draws: StreamSlice) -> Samples:
        rng = np.random.default_rng([draws.seed, zlib.crc32(repr(theta).encode())])
        return Samples(
            evaluate_hartmann(theta) + rng.standard_normal((1, draws.count)), np.zeros((1, 1, draws.count))
        )

    def count_available_samples(self, theta: Theta, held_out: bool) -> None:
        return None


@dataclass(kw_only=True)
class OptunaSearch(ModelSearch):
    """Optuna's GPSampler with its default settings. It keeps its study, so it serves one trial only."""

    study: optuna.Study | None = None

    def propose_candidates(self, observations: Observations, rng: np.random.Generator) -> Proposal:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        distributions: dict[str, optuna.distributions.BaseDistribution] = {
            f"x{axis}": optuna.distributions.FloatDistribution(0, 1)
            for axis in range(observations.cube.axis_count)
        }
        if self.study is None:
            sampler = optuna.samplers.GPSampler(seed=int(rng.integers(2**31)))
            self.study = optuna.create_study(direction="maximize", sampler=sampler)
        completed_count = len(
            self.study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE])
        )
        for point, value in zip(
            observations.points[completed_count:].tolist(), observations.values[completed_count:], strict=True
        ):
            params = dict(zip(distributions, point, strict=True))
            self.study.add_trial(
                optuna.trial.create_trial(params=params, distributions=distributions, value=value)
            )
        trial = self.study.ask(distributions)
        # Its measurement arrives with the next step's observations, as a separate trial.
        self.study.tell(trial, state=optuna.trial.TrialState.FAIL)
        return Proposal(np.array([[trial.params[name] for name in distributions]]), {})
