"""One finished measurement of a parameter search, and its stored form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from emdcli.games.constraints import ConstraintCheck
from emdcli.games.design_space import Theta
from emdcli.statistics.intervals import Interval


@dataclass(frozen=True, kw_only=True)
class MeasurementRecord:
    """One finished measurement."""

    trial: int
    step: int
    """Counts from 1 within a trial."""
    theta: Theta
    revenue: Interval
    sample_count: int
    simulation_count: int
    pessimistic_value: float | None = None
    """See `selection.estimate_pessimistic_value`."""
    notes: dict[str, Any] = field(default_factory=dict)
    """The search's state after this step; see `Proposal.notes`."""
    constraints: Mapping[str, ConstraintCheck] = field(default_factory=dict)
    """By `Constraint.key`."""
    exclusion: str | None = None
    """Why this measurement is inadmissible, if it is; see `search.feasibility`."""

    @classmethod
    def from_record(cls, stored: Mapping[str, Any]) -> MeasurementRecord:
        """Invert `to_record`. Format 1 has no pessimistic value."""
        return cls(
            trial=stored["trial"],
            step=stored["step"],
            theta=tuple(stored["theta"]),
            revenue=Interval(*stored["revenue"]),
            sample_count=stored["samples"],
            simulation_count=stored["simulations"],
            pessimistic_value=stored.get("pessimistic_value"),
            notes=stored["notes"],
            constraints={
                key: ConstraintCheck(*(Interval(*check[name]) for name in ("value", "threshold", "slack")))
                for key, check in stored.get("constraints", {}).items()
            },
            exclusion=stored.get("exclusion"),
        )

    def to_record(self) -> dict[str, Any]:
        """Return the JSON object of the checkpoint log. The keys are part of the file format."""
        constraints = {
            key: {"value": list(check.value), "threshold": list(check.threshold), "slack": list(check.slack)}
            for key, check in self.constraints.items()
        }
        optional = {"constraints": constraints, "exclusion": self.exclusion}
        return {
            "trial": self.trial,
            "step": self.step,
            "theta": list(self.theta),
            "revenue": list(self.revenue),
            "samples": self.sample_count,
            "simulations": self.simulation_count,
            "pessimistic_value": self.pessimistic_value,
            "notes": self.notes,
        } | {key: value for key, value in optional.items() if value}
