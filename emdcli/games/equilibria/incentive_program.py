"""The linear program of correlated and coarse correlated equilibria, solved by column generation.

It has one column per profile but few rows, so an optimal basis uses few profiles.
"""

from typing import NamedTuple

import numpy as np
lazy import highspy
lazy from scipy.sparse import csr_array

from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import EmdError
from emdcli.runtime.highs import check_status, create_solver, run_solver

SOLVER_TOLERANCE = 1e-9
CANCELLATION_ERROR = 1e-12
MIN_BATCH_SIZE = 100


class ProgramSolution(NamedTuple):
    weights: Floats
    """The optimal distribution over profiles."""
    lower_bound: float
    """The Lagrangian bound on the optimal cost, which does not rely on the solver's tolerances."""


class IncentiveProgram:
    """The distributions over profiles under which no constraint's expected gain exceeds `tolerance`.

    Args:
        profiles: The game's profiles; at least 2.
        constraints: The constraint index of each deviation: `profiles.target_strategies` for coarse
            correlated equilibria, and `profiles.swap_indices` for correlated equilibria.
        tolerance: The largest allowed expected gain, in units of utility.
    """

    def __init__(self, profiles: RoleProfileIndex, constraints: Ints, tolerance: float = 0.0) -> None:
        self._profiles, self._constraints, self._tolerance = profiles, constraints, tolerance

    def minimize_cost(self, cost: Floats, gains: Floats) -> ProgramSolution | None:
        """Minimize the expectation of `cost` (profiles) for `gains` (deviations); None if infeasible.

        Raises:
            EmdError: HiGHS did not solve a restricted program.
        """
        matrix = self._build_matrix(gains)
        row_scales = np.array([_compute_row_scale(row) for row in np.split(matrix.data, matrix.indptr[1:-1])])
        matrix.data /= np.repeat(row_scales, np.diff(matrix.indptr))
        limits, cost_scale = self._tolerance / row_scales, float(np.ptp(cost)) or 1.0
        scaled_cost = (cost - cost.min()) / cost_scale
        master = _RestrictedProgram(matrix.T.tocsr(), limits)
        master.add_columns(np.argsort(cost)[:MIN_BATCH_SIZE], np.zeros(len(cost)))
        master.generate_columns(np.zeros(len(cost)), target=0.0)
        if master.violation > 10 * SOLVER_TOLERANCE:
            return None
        master.start_phase_two(scaled_cost)
        multipliers = master.generate_columns(scaled_cost, target=-np.inf)
        bound = (scaled_cost + multipliers @ matrix).min() - multipliers @ limits
        return ProgramSolution(master.get_weights(), float(cost.min() + cost_scale * max(bound, 0.0)))

    def _build_matrix(self, gains: Floats) -> csr_array:
        """Return the expected gains (constraints, profiles); several deviations may share an entry."""
        profiles = self._profiles
        terms = gains * profiles.deviator_fractions
        # The imaginary part sums the magnitudes, which identifies a sum that is only a cancellation residue.
        matrix = csr_array(
            (terms + 1j * np.abs(terms), (self._constraints, profiles.source_profiles)),
            shape=(self._constraints.max() + 1, len(profiles)),
        )
        sums = matrix.data
        matrix.data = np.where(np.abs(sums.real) > CANCELLATION_ERROR * sums.imag, sums.real, 0.0)
        return matrix


def _compute_row_scale(coefficients: Floats) -> float:
    """Return a typical small magnitude: dividing by a large penalty would erase the other coefficients."""
    magnitudes = np.abs(coefficients[coefficients != 0])
    if not len(magnitudes):
        return 1.0
    return max(float(np.quantile(magnitudes, 0.1, method="lower")), 1e-14 * magnitudes.max())


class _RestrictedProgram:
    """The program on a subset of `columns` (profiles, constraints). Variable 0 is the phase-one violation."""

    def __init__(self, columns: csr_array, limits: Floats) -> None:
        self._columns, self._included = columns, np.empty(0, np.int64)
        # A profile with a large gain has a small weight, which needs a proportionally finer tolerance.
        self._scales = 1 / np.maximum(columns.max(axis=1).toarray() / 100, 1)
        self._solver = solver = create_solver(
            presolve="off",
            simplex_strategy=4,  # The primal simplex method stays feasible when columns are added.
            small_matrix_value=1e-12,
            primal_feasibility_tolerance=SOLVER_TOLERANCE,
            dual_feasibility_tolerance=SOLVER_TOLERANCE,
        )
        row_count = len(limits)
        lower, upper = np.append(np.full(row_count, -np.inf), 1), np.append(limits, 1)
        check_status(solver.addRows(row_count + 1, lower, upper, 0, [], [], []), "addRows")
        check_status(
            solver.addCol(1, 0, np.inf, row_count, np.arange(row_count), -np.ones(row_count)), "addCol"
        )

    @property
    def violation(self) -> float:
        return float(self._solver.getSolution().col_value[0])

    def add_columns(self, indices: Ints, cost: Floats) -> None:
        count, scales = len(indices), self._scales[indices]
        block = csr_array(np.c_[self._columns[indices].toarray(), np.ones(count)] * scales[:, None])
        bounds = np.zeros(count), np.full(count, np.inf)
        entries = block.nnz, block.indptr[:-1], block.indices, block.data
        check_status(self._solver.addCols(count, cost[indices] * scales, *bounds, *entries), "addCols")
        self._included = np.append(self._included, indices)

    def start_phase_two(self, cost: Floats) -> None:
        check_status(self._solver.changeColBounds(0, 0, max(self.violation, 0.0)), "changeColBounds")
        costs = np.append(0, (cost * self._scales)[self._included])
        check_status(self._solver.changeColsCost(len(costs), np.arange(len(costs)), costs), "changeColsCost")

    def generate_columns(self, cost: Floats, target: float) -> Floats:
        """Add columns until optimality or an objective of `target`; return the constraints' multipliers."""
        while True:
            if (status := run_solver(self._solver)) != highspy.HighsModelStatus.kOptimal:
                raise EmdError(f"the equilibrium linear program ended with status {status.name}")
            duals = np.array(self._solver.getSolution().row_dual)
            multipliers = np.maximum(-duals[:-1], 0)
            reduced_costs = (cost + self._columns @ multipliers - duals[-1]) * self._scales
            reduced_costs[self._included] = 0
            improving = np.flatnonzero(reduced_costs < -SOLVER_TOLERANCE)
            if not len(improving) or self._solver.getObjectiveValue() <= target:
                return multipliers
            batch_size = max(MIN_BATCH_SIZE, len(duals))
            self.add_columns(improving[np.argsort(reduced_costs[improving])[:batch_size]], cost)

    def get_weights(self) -> Floats:
        weights = np.zeros(len(self._scales))
        weights[self._included] = np.maximum(self._solver.getSolution().col_value[1:], 0)
        weights *= self._scales
        return weights / weights.sum()
