"""A piecewise-linear mechanism as a mixed-integer program (Curry, Chiang, Goldstein and Dickerson 2020)."""

import itertools
import math
from typing import Any, Literal

import highspy
import numpy as np
import pulp

from emdcli.runtime.arrays import Floats
from emdcli.runtime.highs import check_status, load_problem, run_solver
from emdcli.verification.builder import MAX_VARIABLES, FormBuilder, OpType, create_constant_forms

BOUND_MARGIN = 1e-6
"""Added to each bound from a linear program, for the solver's tolerances."""


class MilpEncoding(FormBuilder):
    """Big-M ReLUs, sparsemax's optimality conditions, and products within `accuracy`.

    Every big M comes from two linear programs over the relaxation of the layers before it.
    """

    def __init__(self, accuracy: float) -> None:
        super().__init__()
        self.accuracy = accuracy
        self.problem = pulp.LpProblem("regret")
        self.terms: dict[int, Any] = {0: 1.0}
        self.variable_bounds = np.zeros((2, MAX_VARIABLES))
        self.variable_bounds[:, 0] = 1
        self.pending_products: dict[int, tuple[Floats, Floats]] = {}
        """Products are encoded on first use, since the other bidders' payments are never used."""
        self.column_ids = itertools.count()

    def add_variable(self, low: float, high: float) -> Floats:
        """Return the form of a new continuous variable in [`low`, `high`]."""
        form = self.allocate_variables(())
        self._define_variable(self.variable_count - 1, self._add_column(low, high), low, high)
        return form

    def apply_operation(self, op_type: OpType, operands: Floats) -> Floats:
        forms = operands.reshape(-1, MAX_VARIABLES)
        results = [
            self._encode_relu(form, *bounds)
            for form, bounds in zip(forms, self._compute_bounds(forms, tighten_stable=False), strict=True)
        ]
        return np.reshape(results, operands.shape)

    def apply_sparsemax(self, scores: Floats) -> Floats:
        """Encode the Karush-Kuhn-Tucker conditions: z = max(s − τ, 0) and Σ z = 1."""
        differences = (scores - scores[-1]).reshape(len(scores), -1, MAX_VARIABLES)
        ranges = (
            self._compute_bounds(differences.reshape(-1, MAX_VARIABLES)).reshape(len(scores), -1, 2).max(0)
        )
        excess = differences - np.array(
            [self.add_variable(low - 1, high - 1 / len(scores)) for low, high in ranges]
        )
        for form in [*excess.reshape(-1, MAX_VARIABLES), *excess.sum(0)]:
            self.problem += self._build_expression(form) <= 1
        probabilities = self.apply_operation(OpType.RELU, excess)
        for total in probabilities.sum(0):
            self.problem += self._build_expression(total) == 1
        return probabilities.reshape(scores.shape)

    def multiply_forms(self, left: Floats, right: Floats) -> Floats:
        results = np.empty(left.shape)
        for index in np.ndindex(left.shape[:-1]):
            x, y = left[index], right[index]
            if x[1:].any() and y[1:].any():
                results[index] = self.allocate_variables(())
                self.pending_products[self.variable_count - 1] = x, y
            else:
                results[index] = x[0] * y + y[0] * x - create_constant_forms(x[0] * y[0])
        return results

    def maximise_objective(
        self, objective: Floats, point: Floats, gap: float, timeout_seconds: float
    ) -> tuple[Floats | None, float]:
        """Return the forms `point` at the incumbent (None if there is none), and a bound on `objective`."""
        relaxation_bound = self._compute_bounds(objective[None])[0, 1]
        self.problem.setObjective(objective[0] - self._build_expression(objective))
        highs = load_problem(
            self.problem,
            is_mip=True,
            mip_abs_gap=float(gap),
            mip_rel_gap=0.0,
            time_limit=float(timeout_seconds),
        )
        # PuLP reports a timeout as optimal, so the status and the bound are read from HiGHS.
        status, info = run_solver(highs), highs.getInfo()
        has_valid_bound = status in (highspy.HighsModelStatus.kOptimal, highspy.HighsModelStatus.kTimeLimit)
        bound = (
            min(relaxation_bound, objective[0] - info.mip_dual_bound)
            if has_valid_bound and self.problem.isMIP()
            else relaxation_bound
        )
        if info.primal_solution_status != highspy.kSolutionStatusFeasible:
            return None, bound
        solution = highs.getSolution().col_value
        return np.array(
            [self._build_costs(form, len(solution)) @ solution + form[0] for form in point]
        ), bound

    def _add_column(
        self, low: float, high: float, category: Literal["Continuous", "Integer"] = "Continuous"
    ) -> pulp.LpVariable:
        return self.problem.add_variable(f"x{next(self.column_ids):05}", float(low), float(high), category)

    def _define_variable(self, index: int, column: pulp.LpVariable, low: float, high: float) -> None:
        self.terms[index], self.variable_bounds[:, index] = column, (low, high)

    def _build_expression(self, form: Floats) -> pulp.LpAffineExpression:
        terms = [(self.terms[index], float(form[index])) for index in _list_variables(form)]
        return pulp.LpAffineExpression.from_list(terms, constant=float(form[0]))

    def _build_costs(self, form: Floats, column_count: int) -> Floats:
        costs = np.zeros(column_count)
        for index in _list_variables(form):
            costs[self.terms[index].id] = form[index]
        return costs

    def _compute_bounds(self, forms: Floats, tighten_stable: bool = True) -> Floats:
        """Return bounds (forms, 2) from interval arithmetic, tightened by the current LP relaxation."""
        for index in [index for index in self.pending_products if forms[:, index].any()]:
            if index in self.pending_products:
                self._encode_product(index, *self.pending_products.pop(index))
        corners = forms[:, None] * self.variable_bounds
        ranges = np.stack([corners.min(1).sum(1), corners.max(1).sum(1)], 1)
        self.problem.setObjective(pulp.LpAffineExpression.empty())
        highs = load_problem(self.problem)
        columns = np.arange(highs.getNumCol())
        for side, sign in enumerate((1, -1)):
            for form, bounds in zip(forms, ranges, strict=True):
                if tighten_stable or bounds[0] < 0 < bounds[1]:
                    costs = sign * self._build_costs(form, len(columns))
                    check_status(highs.changeColsCost(len(columns), columns, costs), "changeColsCost")
                    if run_solver(highs) == highspy.HighsModelStatus.kOptimal:
                        minimum = highs.getObjectiveValue() + sign * form[0] - BOUND_MARGIN
                        bounds[side] = sign * max(minimum, sign * bounds[side])
        return ranges

    def _encode_relu(self, form: Floats, low: float, high: float) -> Floats:
        if low >= 0 or high <= 0:
            return form * (low >= 0)
        result, is_active = self.add_variable(0, high), self._add_column(0, 1, "Integer")
        x, y = self._build_expression(form), self._build_expression(result)
        self.problem += y >= x
        self.problem += y <= x - float(low) * (1 - is_active)
        self.problem += y <= float(high) * is_active
        return result

    def _encode_product(self, index: int, x: Floats, y: Floats) -> None:
        """Expand x in binary. McCormick's envelope is exact for each digit, and tight for the remainder."""
        (x_low, x_high), (y_low, y_high) = ranges = self._compute_bounds(np.stack([x, y])).tolist()
        digit_count = math.ceil(math.log2(max(1, (x_high - x_low) * (y_high - y_low) / (4 * self.accuracy))))
        parts = [
            (2.0**-exponent, self._add_column(0, 1, "Integer")) for exponent in range(1, digit_count + 1)
        ]
        parts.append((2.0**-digit_count, self._add_column(0, 1)))
        corners = np.outer(*ranges)
        product, factor = self._add_column(corners.min(), corners.max()), self._add_column(y_low, y_high)
        self._define_variable(index, product, corners.min(), corners.max())
        self.problem += factor - self._build_expression(y) == 0
        self.problem += self._build_expression(x) == x_low + (x_high - x_low) * pulp.lpSum(
            weight * part for weight, part in parts
        )
        pieces = pulp.lpSum(
            weight * self._add_mccormick_envelope(part, 0, 1, factor, y_low, y_high) for weight, part in parts
        )
        self.problem += x_low * factor + (x_high - x_low) * pieces - product == 0
        envelope = self._add_mccormick_envelope(
            self._build_expression(x), x_low, x_high, factor, y_low, y_high
        )
        self.problem += product - envelope == 0

    def _add_mccormick_envelope(
        self, x: Any, x_low: float, x_high: float, y: Any, y_low: float, y_high: float
    ) -> Any:
        corners = np.outer((x_low, x_high), (y_low, y_high))
        product = self._add_column(corners.min(), corners.max())
        for a, b in ((x_low, y_low), (x_high, y_high)):
            self.problem += product >= a * y + b * x - a * b
        for a, b in ((x_low, y_high), (x_high, y_low)):
            self.problem += product <= a * y + b * x - a * b
        return product


def _list_variables(form: Floats) -> list[int]:
    return [int(index) for index in np.flatnonzero(form) if index > 0]
