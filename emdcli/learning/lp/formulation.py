"""The linear program for the optimal dominant-strategy, ex-post IR auction on a grid of types.

A *node* is a pair of a type profile and a bidder. Its variables are its allocation z and its utility u ≥
0. Each misreport leads to another node, and gives the incentive constraint u ≥ u′ + (v − v′) · z′. Nodes
in one orbit of the symmetry group share their variables, which preserves the optimum by convexity.
Constraints are generated lazily: those of adjacent types first, and the others when a solution violates
them.
"""

from typing import NamedTuple

import highspy
import numpy as np
import pulp

from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.feasibility import enumerate_assignments
from emdcli.mechanisms.objective import Objective
from emdcli.runtime.arrays import Bools, Floats, Ints
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError, require_input
from emdcli.runtime.highs import load_problem, run_solver

MAX_CONSTRAINTS = 600_000
TOLERANCE = 2e-7
REVENUE = Objective()


class TypeSpace(NamedTuple):
    """A finite distribution of type profiles, and its symmetries."""

    points: Floats
    """(bidders, goods, bins): the representative value of each bin."""
    probabilities: Floats
    """(profiles,), with the last bid's bin varying fastest."""
    has_symmetric_bidders: bool
    has_symmetric_items: bool


class MechanismDesignLp:
    """The program for `shape` and `types`. Raises InputError above `MAX_CONSTRAINTS` constraints."""

    def __init__(self, shape: AuctionShape, types: TypeSpace, objective: Objective = REVENUE) -> None:
        self.shape, self.types, self.objective = shape, types, objective
        bidder_count, good_count, bin_count = types.points.shape
        self.unit = float(shape.high.max())
        bin_indices = np.indices((bin_count,) * (bidder_count * good_count)).reshape(
            bidder_count, good_count, -1
        )
        values = np.take_along_axis(types.points, bin_indices, 2) / self.unit
        self.bin_indices, self.values = (
            array.transpose(2, 0, 1).reshape(-1, good_count) for array in (bin_indices, values)
        )
        self.allocation_ids = _compute_orbit_ids(types).reshape(-1, good_count)
        self.utility_ids = self.allocation_ids.min(1) // good_count
        self.nodes = np.unique(self.utility_ids)
        constraint_count = len(self.nodes) * (bin_count**good_count - 1)
        require_input(
            constraint_count <= MAX_CONSTRAINTS,
            f"the linear program would have {constraint_count:,} incentive constraints; the limit is "
            f"{MAX_CONSTRAINTS:,}: use fewer bins (search.bins), items or bidders, or search=regretnet",
        )
        self.assignments = enumerate_assignments(shape) if shape.demand_type.has_bundles else None
        profile, bidder = np.divmod(self.nodes[:, None], bidder_count)
        stride = bin_count ** (good_count * (bidder_count - 1 - bidder))
        type_offset = np.arange(bin_count**good_count) - profile // stride % bin_count**good_count
        self.misreport_nodes = (profile + type_offset * stride) * bidder_count + bidder
        """(nodes, types): the node that each report leads to."""

    def solve_program(self, context: ExecutionContext) -> tuple[Floats, Floats]:
        """Return optimal allocations (profiles, bidders, goods) and payments (profiles, bidders).

        Each round of constraint generation is checkpointed.

        Raises:
            EmdError: HiGHS does not reach an optimum.
        """
        state = context.store.load_snapshot("program")
        bin_distances = np.abs(self.bin_indices[self.misreport_nodes] - self.bin_indices[self.nodes, None])
        is_active = state["posed"] if state else bin_distances.max(2) == 1
        with context.create_progress_bar("Linear program", None, "round") as bar:
            while True:
                z, u = (state["z"], state["u"]) if state else self._solve_relaxation(is_active)
                context.store.save_snapshot("program", {"posed": is_active, "z": z, "u": u})
                is_violated = (self._compute_ic_violations(z, u) > TOLERANCE) & ~is_active
                if not is_violated.any():
                    break
                is_active, state = is_active | is_violated, None
                bar.update()
        payments = self.unit * ((self.values * z).sum(1) - u).clip(min=0)
        return z.reshape(-1, *self.shape.low.shape), payments.reshape(-1, self.shape.bidder_count)

    def _compute_ic_violations(self, z: Floats, u: Floats) -> Floats:
        """Return (nodes, types): the utility gain of each report."""
        surplus = self.values[self.nodes, None] - self.values[self.misreport_nodes]
        return u[self.misreport_nodes] + (surplus * z[self.misreport_nodes]).sum(2) - u[self.nodes, None]

    def _solve_relaxation(self, is_active: Bools) -> tuple[Floats, Floats]:
        """Return the optimal z and u of every node, under the constraints in `is_active` (nodes, types)."""
        problem = pulp.LpProblem("auction", pulp.LpMaximize)
        z, u = (
            _create_variables(problem, "z", self.allocation_ids, 1),
            _create_variables(problem, "u", self.utility_ids, None),
        )
        # Scaled up, so that the coefficients stay well above the solver's tolerance.
        probabilities = self.types.probabilities.repeat(self.shape.bidder_count) * len(self.nodes)
        # Revenue is welfare less the bidders' utilities.
        utility_costs = self.objective.normalise_weights().revenue_weight * probabilities
        problem += _build_linear_expression(
            [*z.ravel(), *u], [*(probabilities[:, None] * self.values).ravel(), *-utility_costs]
        )
        for node in self.nodes:
            problem += _build_linear_expression([*z[node], u[node]], [*self.values[node], -1]) >= 0
        for row, report in zip(*np.nonzero(is_active), strict=True):
            node, misreport_node = self.nodes[row], self.misreport_nodes[row, report]
            value_difference = self.values[misreport_node] - self.values[node]
            problem += (
                _build_linear_expression(
                    [u[node], u[misreport_node], *z[misreport_node]], [1, -1, *value_difference]
                )
                >= 0
            )
        by_profile = z.reshape(-1, *self.shape.low.shape)
        for profile in (
            np.unique(self.utility_ids.reshape(-1, self.shape.bidder_count).min(1)) // self.shape.bidder_count
        ):
            for constraint in self._build_feasibility_constraints(problem, by_profile[profile], profile):
                problem += constraint
        solver = load_problem(problem, solver="ipm")
        if (status := run_solver(solver)) != highspy.HighsModelStatus.kOptimal:
            raise EmdError(f"HiGHS did not solve the linear program: {status.name}")
        solution = solver.getSolution().col_value
        get_values = np.vectorize(lambda variable: solution[variable.id])
        return get_values(z).clip(0, 1), get_values(u).clip(min=0)

    def _build_feasibility_constraints(
        self, problem: pulp.LpProblem, z: np.ndarray, profile: int
    ) -> list[pulp.LpAffineExpression]:
        if self.assignments is not None:
            lottery = _create_variables(problem, f"lottery_{profile}", np.arange(len(self.assignments)), 1)
            masks = self.assignments.reshape(len(lottery), -1).T > 0
            return [pulp.lpSum(lottery) == 1] + [
                pulp.lpSum(lottery[mask]) - probability == 0
                for mask, probability in zip(masks, z.ravel(), strict=True)
            ]
        item_counts, k = [pulp.lpSum(row) for row in z], self.shape.k
        constrained_counts = [] if self.shape.demand_type.is_additive else item_counts
        return [pulp.lpSum(column) <= 1 for column in z.T] + [
            count == k if self.shape.demand_type.is_exact else count <= k for count in constrained_counts
        ]


def _create_variables(
    problem: pulp.LpProblem, prefix: str, ids: Ints, upper_bound: float | None
) -> np.ndarray:
    """Return variables in [0, `upper_bound`] with the shape of `ids`. Equal ids share a variable."""
    unique_ids, inverse = np.unique(ids, return_inverse=True)
    variables = np.empty(len(unique_ids), dtype=object)
    variables[:] = [
        problem.add_variable(f"{prefix}_{variable_id}", 0, upper_bound) for variable_id in unique_ids
    ]
    return variables[inverse.reshape(ids.shape)]


def _build_linear_expression(
    variables: list[pulp.LpVariable], coefficients: list[float]
) -> pulp.LpAffineExpression:
    expression = pulp.LpAffineExpression.empty()
    for variable, coefficient in zip(variables, coefficients, strict=True):
        expression.addterm(variable, float(coefficient))
    return expression


def _compute_orbit_ids(types: TypeSpace) -> Ints:
    """Return, for each (profile, bidder, good), the lowest flat index in its symmetry orbit."""
    bidder_count, good_count, bin_count = types.points.shape
    axes = np.arange(bidder_count * good_count).reshape(bidder_count, good_count)
    swaps = [
        (_build_transposition(bidder_count, i), np.arange(good_count))
        for i in range(1, bidder_count)
        if types.has_symmetric_bidders
    ]
    swaps += [
        (np.arange(bidder_count), _build_transposition(good_count, j))
        for j in range(1, good_count)
        if types.has_symmetric_items
    ]
    ids = np.arange(bin_count**axes.size * axes.size).reshape((bin_count,) * axes.size + axes.shape)
    while True:
        previous_ids = ids
        for rows, columns in swaps:
            permuted_ids = ids.transpose(*axes[rows][:, columns].ravel(), -2, -1)[..., rows, :][..., columns]
            ids = np.minimum(ids, permuted_ids)
        if np.array_equal(ids, previous_ids):
            return ids


def _build_transposition(size: int, index: int) -> Ints:
    order = np.arange(size)
    order[[index - 1, index]] = index, index - 1
    return order
