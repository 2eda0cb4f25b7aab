from concurrent.futures import ThreadPoolExecutor

import highspy
import pytest

from emdcli.runtime.errors import EmdError
from emdcli.runtime.highs import create_solver, run_solver


def create_one_variable_program(**options):
    solver = create_solver(**options)
    solver.addCol(1.0, 2.0, 5.0, 0, [], [])
    return solver


@pytest.mark.parametrize("options", [{"no_such_option": 1}, {"time_limit": -1.0}])
def test_rejected_option_raises(options):
    with pytest.raises(EmdError, match="setOptionValue"):
        create_solver(**options)


def test_failed_run_raises(monkeypatch):
    monkeypatch.setattr(highspy.Highs, "run", lambda self: highspy.HighsStatus.kError)
    with pytest.raises(EmdError, match="run"):
        run_solver(create_one_variable_program())


def test_solve_succeeds_after_other_code_sized_the_thread_pool():
    def solve_after_parallel_solve():
        highspy.Highs.resetGlobalScheduler(True)
        assert create_one_variable_program(threads=3).run() == highspy.HighsStatus.kOk
        assert create_one_variable_program(threads=1).run() == highspy.HighsStatus.kError
        solver = create_one_variable_program()
        result = run_solver(solver), solver.getObjectiveValue()
        highspy.Highs.resetGlobalScheduler(True)
        return result

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(solve_after_parallel_solve).result() == (highspy.HighsModelStatus.kOptimal, 2.0)
