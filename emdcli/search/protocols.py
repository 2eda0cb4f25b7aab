"""The protocol and the limits of a search over parameters."""

from dataclasses import dataclass
from typing import ClassVar, Protocol, runtime_checkable

from emdcli.runtime.errors import require_at_least, require_positive
from emdcli.search.results import SearchResult
lazy from emdcli.games.evaluation import DesignEvaluator
lazy from emdcli.runtime.context import ExecutionContext

EMPTY_SPACE_MESSAGE = (
    "the domain has no designs: it lists none, or an integer parameter's range has no integer"
)


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The `limits.*` config keys. A search that reaches one recommends among its finished measurements."""

    simulations: int | None = None
    """One simulation is one profile on one draw."""
    seconds: float | None = None
    reserved: int = 0
    """Simulations, out of `simulations`, that the search must leave to the certifier."""

    def __post_init__(self) -> None:
        if self.simulations is not None:
            require_at_least("limits.simulations", self.simulations, 1)
        if self.seconds is not None:
            require_positive("limits.seconds", self.seconds)


@runtime_checkable
class ParameterSearch(Protocol):
    pipeline_id: ClassVar[str] = "parameters"

    def count_designs(self, evaluator: DesignEvaluator) -> int:
        """Return the maximum number of measurements per trial, without simulating.

        Raises:
            InputError: the search is not applicable to the domain.
        """

    def find_designs(
        self, evaluator: DesignEvaluator, limits: Limits, context: ExecutionContext
    ) -> SearchResult:
        """Run `context.trial_count` trials, resuming from `context.store`; return one recommendation each."""
