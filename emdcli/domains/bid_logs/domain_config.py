"""The keys of `domain=fpa` as they apply to a bid log."""

from dataclasses import dataclass

from emdcli.runtime.errors import require_at_least, require_choice


@dataclass(kw_only=True)
class LogDomainConfig:
    bidders: int = 2
    """Only divides utilities; each auction keeps its own bidders."""
    objective: str = "revenue"
    max_reserve: float | None = None
    per_bidder_reserves: bool = False

    def __post_init__(self) -> None:
        require_at_least("domain.bidders", self.bidders, 1)
        require_choice("domain.objective", self.objective, ("revenue", "welfare"))
        require_at_least("domain.max_reserve", self.max_reserve or 0, 0)
