"""An experiment runner for mechanism design. `docs/api.md` documents these names."""

lazy from emdcli.api import (
    compare_runs,
    estimate_cost,
    load_mechanism,
    load_run,
    resume_run,
    run_experiment,
    run_sweep,
)
lazy from emdcli.experiment.cost_estimate import CostEstimate, JobCost
lazy from emdcli.results import ComparisonResult, Estimate, RunResult
lazy from emdcli.runtime.errors import EmdError, InputError
lazy from emdcli.runtime.replay_errors import ReplayMismatch

__all__ = [
    "ComparisonResult",
    "CostEstimate",
    "EmdError",
    "Estimate",
    "InputError",
    "JobCost",
    "ReplayMismatch",
    "RunResult",
    "compare_runs",
    "estimate_cost",
    "load_mechanism",
    "load_run",
    "resume_run",
    "run_experiment",
    "run_sweep",
]
