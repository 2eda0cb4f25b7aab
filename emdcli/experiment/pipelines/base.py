"""The interface between the stage sequence in `execution.py` and a kind of run."""

from abc import ABC, abstractmethod
from contextlib import ExitStack
from typing import ClassVar

from emdcli.experiment.cost_estimate import JobCost
from emdcli.experiment.user_objects import UserObjects
from emdcli.runtime.checkpoint_store import CheckpointStore
from emdcli.runtime.errors import InputError
from emdcli.storage.run_config import Config
lazy from emdcli.runtime.context import ExecutionContext
lazy from emdcli.storage.run_directory import RunDirectory
lazy from emdcli.storage.stage_result import StageResult

USER_CODE_STORE = "user_code"
"""The checkpoint subdirectory for the checks and replays of a simulator or a network class."""


class Pipeline(ABC):
    """The components of one run. The constructor validates them, and registers cleanup in `resources`."""

    pipeline_id: ClassVar[str]
    """The module's name, which `summary.json` stores as `kind`."""
    unused_keys: ClassVar[tuple[str, ...]]
    """Top-level config keys that this kind of run does not read."""
    unused_reason: ClassVar[str]
    """Follows `search=NAME` in the error for an override of an unused key."""
    supports_constraints: ClassVar[bool] = False
    certifier: object | None

    def __init__(
        self, config: Config, objects: UserObjects, context: ExecutionContext, resources: ExitStack
    ) -> None:
        self.config = config

    def estimate_cost(self, context: ExecutionContext) -> JobCost:
        """Return the simulation counts, or raise InputError if this kind of run has none."""
        search = self.config["origin"]["choices"]["search"]
        raise InputError(f"emd plan counts simulations, and search={search} runs none; use search=gp")

    @abstractmethod
    def verify_checkpoints(self, context: ExecutionContext) -> None:
        """Raise ReplayMismatch if user code no longer reproduces the checkpoints. Read-only."""

    @abstractmethod
    def run_search(self, context: ExecutionContext, directory: RunDirectory) -> list[StageResult]:
        """Find a design. `context` is the run's; the search's checkpoints go in its substore `search`."""

    @abstractmethod
    def check_user_code(self, context: ExecutionContext) -> list[StageResult]:
        """Check or record the behaviour of user code at the design found."""

    @abstractmethod
    def encode_subject(self) -> bytes:
        """Return the identity of the design found, which names the certifier's checkpoints."""

    def encode_format_1_subject(self) -> bytes:
        """Return the identity that format 1 hashed."""
        return self.encode_subject()

    @abstractmethod
    def run_certifier(self, context: ExecutionContext) -> StageResult:
        """Certify the design found. Called only if `certifier` is not None."""

    def list_warnings(self) -> list[str]:
        """Return warnings that depend on both the search and the certifier. They are shown first."""
        return []


def has_results(store: CheckpointStore) -> bool:
    """Return whether any checkpoint depends on the output of user code."""
    return store.directory is not None and any(
        path.suffix in (".jsonl", ".npz") and path.stem != "plan" and path.parent.name != USER_CODE_STORE
        for path in store.directory.rglob("*")
    )
