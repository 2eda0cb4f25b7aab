"""The interface of a domain whose game is accessible only through simulation."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, runtime_checkable

from emdcli.games.design_space import DesignSpace, Theta
from emdcli.games.roles import RoleStructure
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.random_streams import StreamSlice
from emdcli.statistics.intervals import Interval, Range
lazy from emdcli.storage.stage_result import StageResult


@dataclass(frozen=True)
class SimulationBias:
    """Bounds on how far the true expectations are from those that `simulate` samples."""

    approximation_error: float = 0.0
    """Numerical error of the expected objective, in either direction, at any design."""
    objective_excess: float = 0.0
    """The maximum that capping the values removes from the expected objective; may be infinite.

    The amount removed is the same at every design within the cap, so it cancels in a gain.
    """
    utility_error: float = 0.0
    utility_excess: float = 0.0
    """The same two bounds for an expected utility."""

    def widen_gain(self, simulated: Interval) -> Interval:
        """Convert an interval for the simulated difference of two designs to one for the true difference."""
        mean, low, high = simulated
        return Interval(mean, low - 2 * self.approximation_error, high + 2 * self.approximation_error)


@dataclass(frozen=True)
class Metric:
    """A further quantity that each simulation returns, beside the objective."""

    name: str
    bounds: Range | None
    """Without a range, results are estimates: the noise scale is in the objective's unit."""
    approximation_error: float = 0.0
    excess: float = 0.0
    """The same two bounds as in `SimulationBias`."""


@dataclass(frozen=True)
class GameSpec:
    """The declaration of a game, which is independent of θ."""

    players: RoleStructure
    space: DesignSpace
    objective_range: Range | None
    utility_range: Range | None
    """Without a range or a noise scale, results are estimates that carry no guarantee."""
    noise_scale: float | None = None
    """A sub-Gaussian scale, for unbounded samples."""
    objective: str = "revenue"
    chunk_size: int = 2048
    """The maximum number of draws per call of `simulate`."""
    caveats: tuple[str, ...] = ()
    """Sentences that qualify any guarantee about this domain."""
    estimate_only: bool = False
    """The samples themselves are estimated, so no interval is a guarantee."""
    bias: SimulationBias = SimulationBias()
    metrics: tuple[Metric, ...] = ()
    """None has the objective's name."""


class Samples(NamedTuple):
    objective: Floats
    """(profiles, draws)"""
    utilities: Floats
    """(profiles, columns, draws). A strategy's column is its players' mean, and is ignored if unused."""
    metrics: Mapping[str, Floats] | None = None
    """(profiles, draws) for each of `GameSpec.metrics`, by name."""


@runtime_checkable
class SimulatedGame(Protocol):
    """A family of games, parameterised by the design θ."""

    @property
    def spec(self) -> GameSpec: ...

    def simulate(self, theta: Theta, profiles: Ints, draws: StreamSlice) -> Samples:
        """Simulate each of `profiles` (profiles, columns) on the same `draws`. Must be thread-safe."""

    def count_available_samples(self, theta: Theta, held_out: bool) -> int | None:
        """Return the number of independent training or held-out draws, or None if it is unlimited."""


class RecordedGame(ABC):
    """A simulated game whose samples come from a file."""

    @abstractmethod
    def describe_records(self, delta: float) -> StageResult:
        """Return the tables and warnings about missing profiles, with intervals at level 1 - `delta`."""


class CappedGame(ABC):
    """A simulated game on capped values. Its `spec.bias` holds for the designs within the cap."""

    @abstractmethod
    def extend_cap(self, designs: Sequence[Theta]) -> SimulatedGame:
        """Return this game if `designs` are all within the cap, else a copy with a cap that includes them."""


class OptionalMetricsGame(ABC):
    """A simulated game that computes its metrics only for a run that has constraints."""

    @abstractmethod
    def enable_metrics(self) -> SimulatedGame:
        """Return a copy whose `spec.metrics` lists every metric, and whose samples include them."""


class RestrictedGame(ABC):
    """A simulated game whose samples are unusable at some designs, such as where its solver fails."""

    @abstractmethod
    def describe_exclusion(self, theta: Theta) -> str | None:
        """Return why searches must ignore `theta`, as a clause, or None. Called after simulating `theta`."""
