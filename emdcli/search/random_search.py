"""Random search, and the base class of the model-based sequential searches."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from threadpoolctl import threadpool_limits

from emdcli.runtime.errors import require_at_least, require_input
from emdcli.search.proposals import Observations, Proposal
from emdcli.search.results import SearchResult
from emdcli.search.selection import has_equilibrium_jumps
from emdcli.search.unit_cube import UnitCubeTransform
lazy from emdcli.games.evaluation import DesignEvaluator
lazy from emdcli.runtime.context import ExecutionContext
lazy from emdcli.search.protocols import Limits
lazy from emdcli.search.trials import TrialRunner

DEFAULT_INITIAL_COUNT = 10
MAX_MEASUREMENTS = 10**6
BUDGET_PER_REPEAT = 10


@dataclass(kw_only=True)
class RandomSearch:
    """Measures uniformly random designs. Subclasses start with the same initial designs."""

    pipeline_id: ClassVar[str] = "parameters"

    budget: int = 100
    initial: int | None = None
    common_draws: bool = True

    def __post_init__(self) -> None:
        require_at_least("search.budget", self.budget, 1)
        if self.initial is not None:
            require_at_least("search.initial", self.initial, 1)
            require_input(
                self.initial <= self.budget,
                f"search.initial={self.initial} is more than search.budget={self.budget}, which includes it",
            )

    def count_designs(self, evaluator: DesignEvaluator) -> int:
        return int(
            min(self.budget, UnitCubeTransform(evaluator.spec.space).size + self.count_repeats(evaluator))
        )

    def count_repeats(self, evaluator: DesignEvaluator) -> int:
        """Return the part of `budget` that is reserved for remeasuring the best designs on new draws."""
        if not has_equilibrium_jumps(evaluator) or evaluator.list_sample_counts(held_out=False) is not None:
            return 0
        return int(min(self.budget // BUDGET_PER_REPEAT, UnitCubeTransform(evaluator.spec.space).size))

    def find_designs(
        self, evaluator: DesignEvaluator, limits: Limits, context: ExecutionContext
    ) -> SearchResult:
        design_count = self.count_designs(evaluator)
        require_input(
            design_count * context.trial_count <= MAX_MEASUREMENTS,
            f"search.budget × trials is {design_count * context.trial_count:,}; "
            f"the limit is {MAX_MEASUREMENTS:,}",
        )
        # The matrices are too small to benefit from BLAS threads, whose count could change the rounding.
        with threadpool_limits(1, user_api="blas"):
            return TrialRunner(self, evaluator, limits, context).run_trials()

    def select_best_row(self, observations: Observations) -> int:
        """Return the row of `observations` to recommend, for an objective without equilibrium jumps."""
        return int(observations.values.argmax())


@dataclass(kw_only=True)
class ModelSearch(RandomSearch, ABC):
    """A search that uses a surrogate model after `initial_count` random designs."""

    @property
    def initial_count(self) -> int:
        return self.initial or DEFAULT_INITIAL_COUNT

    @abstractmethod
    def propose_candidates(self, observations: Observations, rng: np.random.Generator) -> Proposal:
        """Return the next candidates. It must be a pure function, since it may run in a worker process."""
