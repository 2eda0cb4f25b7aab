"""Calls to HiGHS with their statuses checked: it reports an error by a return value, not an exception."""

from typing import cast

lazy import highspy
lazy import pulp

from emdcli.runtime.errors import EmdError

type OptionValue = bool | int | float | str


def check_status(status: highspy.HighsStatus, operation: str) -> None:
    """Raise `EmdError` if `operation` returned an error. A time limit is a warning, and passes."""
    if status == highspy.HighsStatus.kError:
        raise EmdError(f"HiGHS returned an error from {operation}")


def set_options(solver: highspy.Highs, /, **options: OptionValue) -> None:
    for name, value in options.items():
        check_status(solver.setOptionValue(name, value), f"setOptionValue({name!r}, {value!r})")


def create_solver(**options: OptionValue) -> highspy.Highs:
    """Return an empty, silent solver with the given HiGHS `options`."""
    solver = highspy.Highs()
    set_options(solver, output_flag=False, **options)
    return solver


def load_problem(problem: pulp.LpProblem, *, is_mip: bool = False, **options: OptionValue) -> highspy.Highs:
    """Return a solver that holds `problem`; column j is the variable whose `id` is j."""
    pulp.HiGHS(msg=False, mip=is_mip).buildSolverModel(problem)
    solver = cast(highspy.Highs, problem.solverModel)
    set_options(solver, **options)
    return solver


def run_solver(solver: highspy.Highs) -> highspy.HighsModelStatus:
    """Solve serially, and return the model status. Raise `EmdError` if HiGHS reports an error."""
    set_options(solver, threads=1, parallel="off")
    status = solver.run()
    if status == highspy.HighsStatus.kError:
        # HiGHS sizes its thread pool at the first solve and then rejects any other size; 0 accepts it.
        set_options(solver, threads=0)
        status = solver.run()
    check_status(status, f"run(), with model status {solver.getModelStatus().name}")
    return solver.getModelStatus()
