"""The stage sequence that every kind of run shares: search, certification and report."""

import contextlib
import hashlib
import platform
import time
import traceback
from collections.abc import Iterator
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

from emdcli.experiment.pipelines.base import Pipeline, has_results
from emdcli.experiment.report_process import ReportProcess
from emdcli.runtime.checkpoint_store import CheckpointStore
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError
from emdcli.runtime.replay_errors import ReplayMismatch
from emdcli.storage.checkpoints import FileCheckpointStore, hash_content
from emdcli.storage.component_ids import encode_component, read_component_defaults
from emdcli.storage.files import write_text
from emdcli.storage.migrations import get_format_1_certification_name
from emdcli.storage.run_config import Config
from emdcli.storage.run_directory import RunDirectory
from emdcli.storage.stage_result import StageResult, serialize_results, write_stage_files

RECORDED_PACKAGES = ("emdcli", "numpy", "scipy", "numba", "torch", "scikit-optimize", "hydra-core", "highspy")
UNCERTIFIED_MESSAGE = "Nothing was checked on fresh data (certifier=none), so no revenue is reported."


@dataclass(frozen=True, kw_only=True)
class UncertifiedResult(StageResult):
    """Replaces the certificate for `certifier=none`."""

    def to_summary(self) -> dict[str, Any]:
        return {"revenue": None}


def execute_pipeline(
    pipeline: Pipeline,
    context: ExecutionContext,
    directory: RunDirectory,
    reporter: ReportProcess | None = None,
) -> None:
    """Run the stages in `directory`, continuing from its checkpoints, and write the summary and report."""
    verify_checkpoints(pipeline, context, directory)
    context = replace(context, store=FileCheckpointStore(directory.path / "checkpoints"))
    versions = {"python": platform.python_version()} | {name: version(name) for name in RECORDED_PACKAGES}
    directory.update_summary(status="running", error=None, kind=pipeline.pipeline_id, versions=versions)
    with _record_duration(directory, "search"):
        results = pipeline.run_search(context, directory)
    for result in results:
        write_stage_files(directory, result)
    with _record_duration(directory, "certify"):
        results += pipeline.check_user_code(context)
        if pipeline.certifier is None:
            results.append(UncertifiedResult(guarantees=[UNCERTIFIED_MESSAGE]))
        else:
            name = _get_certification_name(pipeline, directory.read_config()["certifier"], context.store)
            results.append(pipeline.run_certifier(context.create_subcontext(name)))
            write_stage_files(directory, results[-1])
    directory.update_summary(**serialize_results([StageResult(warnings=pipeline.list_warnings()), *results]))
    (reporter or ReportProcess()).write_report(directory)
    (directory.path / "traceback.txt").unlink(missing_ok=True)
    directory.update_summary(status="finished")


def verify_checkpoints(pipeline: Pipeline, context: ExecutionContext, directory: RunDirectory) -> None:
    """Raise ReplayMismatch if user code no longer reproduces the checkpoints in `directory`. Read-only."""
    store = FileCheckpointStore(directory.path / "checkpoints")
    if has_results(store):
        pipeline.verify_checkpoints(replace(context, store=store))


@contextlib.contextmanager
def record_failure(directory: RunDirectory) -> Iterator[None]:
    """Record an interrupt or an exception in `directory`, if it is writable, and re-raise it."""
    try:
        yield
    except ReplayMismatch:
        raise
    except KeyboardInterrupt:
        with contextlib.suppress(EmdError):
            directory.update_summary(status="interrupted")
        raise
    except (Exception, SystemExit) as error:
        with contextlib.suppress(EmdError):
            write_text(directory.path / "traceback.txt", traceback.format_exc())
            directory.update_summary(status="failed", error=describe_error(error))
        raise


def describe_error(error: BaseException) -> str:
    return str(error) if isinstance(error, EmdError) else f"{type(error).__name__}: {error}"


@contextlib.contextmanager
def _record_duration(directory: RunDirectory, stage: str) -> Iterator[None]:
    """Add the elapsed time to what earlier attempts recorded for `stage`."""
    clocks = {"seconds": time.perf_counter, "cpu_seconds": time.process_time}
    start_times = {key: clock() for key, clock in clocks.items()}
    try:
        yield
    finally:
        summary = directory.read_summary()
        for key, clock in clocks.items():
            durations = summary.setdefault(key, {})
            durations[stage] = round(durations.get(stage, 0.0) + clock() - start_times[key], 3)
        with contextlib.suppress(EmdError):
            directory.update_summary(**summary)


def _get_certification_name(pipeline: Pipeline, certifier: Config, store: CheckpointStore) -> str:
    """Checkpoints belong to one design and one certifier; an extended run may change either."""
    stored = encode_component("certifier", certifier)
    defaults = read_component_defaults("certifier", stored["_id_"]) if "_id_" in stored else {}
    # Omitting defaults keeps the name when a later version adds a key. Resuming checks the profiles' digest.
    changed = {
        key: value for key, value in stored.items() if value != defaults.get(key) and key != "profiles"
    }
    return store.resolve_name(
        f"certify-{hash_content([hashlib.sha256(pipeline.encode_subject()).hexdigest(), changed])}",
        get_format_1_certification_name(pipeline.encode_format_1_subject(), stored),
    )
