"""What a search over auctions maximises: a weighted sum of revenue and welfare."""

from typing import Any, NamedTuple

from emdcli.runtime.errors import require_at_least, require_choice, require_input


class Objective(NamedTuple):
    """Welfare is the bidders' total value for their allocations, before payments."""

    revenue_weight: float = 1.0
    welfare_weight: float = 0.0

    @classmethod
    def from_config(cls, objective: str, welfare_weight: float) -> Objective:
        """Parse `domain.objective` and `domain.welfare_weight`, or raise InputError."""
        require_choice("domain.objective", objective, ("revenue", "welfare"))
        require_at_least("domain.welfare_weight", welfare_weight, 0)
        require_input(
            objective == "revenue" or welfare_weight == 0,
            "domain.welfare_weight adds welfare to revenue, so it has no use with domain.objective=welfare",
        )
        return cls(1.0, welfare_weight) if objective == "revenue" else cls(0.0, 1.0)

    @property
    def name(self) -> str:
        if not self.revenue_weight:
            return "welfare"
        return f"revenue + {self.welfare_weight:g} × welfare" if self.welfare_weight else "revenue"

    @property
    def total_weight(self) -> float:
        return self.revenue_weight + self.welfare_weight

    def normalise_weights(self) -> Objective:
        """Return the equivalent objective whose weights sum to 1, so that a loss keeps its scale."""
        return Objective(self.revenue_weight / self.total_weight, self.welfare_weight / self.total_weight)

    def combine_terms(self, revenue: Any, welfare: Any) -> Any:
        """Return the weighted sum of numbers, arrays or tensors. A term with weight 0 may be infinite."""
        if not self.welfare_weight:
            return revenue
        weighted_welfare = self.welfare_weight * welfare
        return self.revenue_weight * revenue + weighted_welfare if self.revenue_weight else weighted_welfare
