"""The part of a `PacCertificate` that covers metrics and constraints."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from emdcli.games.bayes_nash.protocols import BayesNashGame
from emdcli.games.constraints import (
    Constraint,
    ConstraintCheck,
    Feasibility,
    classify_feasibility,
    solve_metric,
)
from emdcli.games.design_space import Theta
from emdcli.games.evaluation import DesignEvaluator, Measurement
from emdcli.statistics.formatting import describe_interval, format_interval
from emdcli.statistics.intervals import Interval


@dataclass(frozen=True)
class FeasibilityCertificate:
    """The metrics and constraints of one design, on held-out samples. Empty if the game has no metric."""

    metrics: Mapping[str, Interval]
    """Each metric's minimum over equilibria, or its maximum if its only constraint is an upper limit."""
    baseline_metrics: Mapping[str, Interval]
    checks: Mapping[Constraint, ConstraintCheck]
    is_guaranteed: bool
    has_unmeasured_equilibria: bool
    """Whether the solver found equilibria that the measurements leave out, so that nothing is decided."""

    @classmethod
    def from_measurements(
        cls, evaluator: DesignEvaluator, design: Measurement, baseline: Measurement | None
    ) -> FeasibilityCertificate:
        """Solve the metrics of `design` and `baseline`. It uses their intervals, and so no further δ."""
        constraints = evaluator.constraints
        if baseline:
            constraints = constraints.bind_baseline(evaluator.equilibrium, baseline.metric_games)
        values = constraints.solve_values(evaluator.equilibrium, design.metric_games)
        return cls(
            _solve_metrics(evaluator, design),
            _solve_metrics(evaluator, baseline) if baseline else {},
            dict(zip(constraints, constraints.check_values(design.theta, values).values(), strict=True)),
            evaluator.is_guaranteed,
            _has_unmeasured_equilibria(evaluator, design.theta),
        )

    @property
    def status(self) -> Feasibility:
        return self._classify_checks(*self.checks.values())

    def to_summary(self) -> dict[str, Any]:
        """Return the keys of `summary.json` that apply."""
        summary: dict[str, Any] = {"metrics": _encode_intervals(self.metrics)} if self.metrics else {}
        if self.baseline_metrics:
            summary["baseline_metrics"] = _encode_intervals(self.baseline_metrics)
        if self.checks:
            summary["feasibility"] = self.status
            summary["constraints"] = [
                {
                    "metric": constraint.metric,
                    "kind": constraint.kind,
                    "limit": constraint.limit,
                    "feasibility": self._classify_checks(check),
                }
                | _encode_intervals(
                    {"value": check.value, "threshold": check.threshold, "slack": check.slack}
                )
                for constraint, check in self.checks.items()
            ]
        return summary

    def describe_guarantees(self, evaluator: DesignEvaluator) -> list[str]:
        """Return the sentence that follows the objective's guarantee, if the game has further metrics."""
        claims = [
            f"expected {name}{_describe_extremum(evaluator, name)} {describe_interval(value.low, value.high)}"
            for name, value in self.metrics.items()
            if name != evaluator.spec.objective
        ]
        if self.checks and self.status == "feasible":
            scope = " at every equilibrium" if len(evaluator.profiles) > 1 else ""
            claims.append(f"the design is feasible: {' and '.join(map(str, self.checks))}{scope}")
        elif self.status == "infeasible":
            claims.append(f"the design is infeasible: it violates {self._list_constraints('infeasible')}")
        preamble = "Within that same probability" if self.is_guaranteed else "Also as an estimate only"
        return [f"{preamble}, {'; '.join(claims)}."] if claims else []

    def describe_warnings(self) -> list[str]:
        """Return a sentence unless the design is proved feasible."""
        if not self.checks or self.status == "feasible":
            return []
        if self.status == "infeasible":
            return [
                f"The chosen design is infeasible: it violates {self._list_constraints('infeasible')}. "
                "It is the nearest to feasible that the search measured."
            ]
        if self.has_unmeasured_equilibria:
            return [
                "The chosen design is not proved feasible: the solver found several equilibria at it or at "
                "the baseline, and the constraints were measured only at the one with the worst objective."
            ]
        if not self.is_guaranteed:
            violated = " and ".join(str(key) for key, check in self.checks.items() if check.slack.mean < 0)
            estimate = f"violates {violated}" if violated else "satisfies the constraints"
            return [f"The chosen design is not proved feasible. As an estimate only, it {estimate}."]
        slacks = " and ".join(
            f"the slack of {constraint} is {format_interval(*check.slack)}"
            for constraint, check in self.checks.items()
            if check.slack.low < 0
        )
        return [
            f"The chosen design is not proved feasible, and not proved to violate a constraint: {slacks}. "
            "More held-out samples (certifier.samples) may decide it."
        ]

    def _classify_checks(self, *checks: ConstraintCheck) -> Feasibility:
        is_decidable = self.is_guaranteed and not self.has_unmeasured_equilibria
        return classify_feasibility(checks) if is_decidable else "not_proved"

    def _list_constraints(self, status: Feasibility) -> str:
        return " and ".join(
            str(constraint)
            for constraint, check in self.checks.items()
            if self._classify_checks(check) == status
        )


def _encode_intervals(metrics: Mapping[str, Interval]) -> dict[str, dict[str, float]]:
    return {name: interval.to_summary() for name, interval in metrics.items()}


def _has_unmeasured_equilibria(evaluator: DesignEvaluator, theta: Theta) -> bool:
    game, constraints = evaluator.game, evaluator.constraints
    if not constraints or not isinstance(game, BayesNashGame):
        return False
    designs = [theta]
    if constraints.needs_baseline and constraints.baseline is not None:
        designs.append(constraints.baseline)
    solutions = map(game.find_equilibria, designs)
    return any(sum(candidate.converged for candidate in each.candidates) > 1 for each in solutions)


def _reports_maximum(evaluator: DesignEvaluator, name: str) -> bool:
    return {constraint.kind for constraint in evaluator.constraints if constraint.metric == name} == {"max"}


def _describe_extremum(evaluator: DesignEvaluator, name: str) -> str:
    if len(evaluator.profiles) == 1:
        return ""
    return f" at its {'maximum' if _reports_maximum(evaluator, name) else 'minimum'} over equilibria"


def _solve_metrics(evaluator: DesignEvaluator, measurement: Measurement) -> dict[str, Interval]:
    return {
        name: measurement.value
        if name == evaluator.spec.objective
        else solve_metric(evaluator.equilibrium, game, _reports_maximum(evaluator, name))
        for name, game in measurement.metric_games.items()
    }
