"""A sealed-bid auction as a Bayesian game, and the interface that it requires of a pricing rule."""

from collections.abc import Callable, Hashable, Sequence
from typing import Protocol

import numpy as np

from emdcli.games.bayes_nash.distributions import QuantileTable
from emdcli.runtime.arrays import Bools, Floats, Ints
from emdcli.runtime.errors import require_input

ABSTENTION = -1.0
"""The bid of a bidder who does not participate."""

type InterimFunction = Callable[[Floats], tuple[Floats, Floats]]


class AuctionRule(Protocol):
    """A pricing rule at one design. Bids are ranked by their score: bid · score weight."""

    bidder_count: int
    unit_count: int
    reserves: Floats
    """(bidders,): the least bid that can win."""
    score_weights: Floats
    """(bidders,)"""
    truthful_mask: Bools
    """(bidders, units): the bids for which reporting the value is dominant."""
    is_mask_proved: bool
    """False if `truthful_mask` was inferred from probes."""
    allows_overbidding: bool
    """False if a bid above the value is dominated."""
    structure: str
    """`first_price`, `all_pay`, `uniform_price`, `smooth` (differentiable interim utility) or `general`."""

    def compute_outcomes(self, bids: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Return allocations (auctions, bidders, units) and payments (auctions, bidders).

        `bids` is shaped like the allocations and descends along the units. `rng` breaks ties.
        """

    def build_interim_function(
        self, bidder: int, scores: Floats, class_indices: Ints
    ) -> InterimFunction | None:
        """Return the closed-form interim outcome of `bidder` at the non-decreasing `scores`, if it exists.

        The function maps the CDFs of all scores (bidders, units, scores), in which abstentions are the lowest
        outcome, to expected allocations and payments (units, scores), which are additive over the units.
        `scores` contains every reserve score; entries below the bidder's own are unspecified.
        Bidders with equal `class_indices` (bidders,) have equal CDFs.
        """

    def get_symmetry_key(self, bidder: int) -> Hashable:
        """Return a key that is equal for bidders whom the rule treats identically."""


class AuctionGame:
    """Bidders with independent values, grouped into classes of interchangeable bidders.

    Args:
        rule: The pricing rule.
        distributions: Each bidder's values. With several units, the marginal values are sorted draws.
        risk_exponent: ρ in (0, 1]. A payoff x has utility sign(x) · |x|^ρ.

    Raises:
        InputError: If ρ is out of range, or below 1 in an all-pay or a discriminatory auction.
    """

    def __init__(
        self, rule: AuctionRule, distributions: Sequence[QuantileTable], risk_exponent: float = 1.0
    ) -> None:
        require_input(
            0 < risk_exponent <= 1, f"risk_exponent must be above 0 and at most 1; got {risk_exponent}"
        )
        require_input(
            risk_exponent == 1 or rule.unit_count == 1 or rule.structure == "uniform_price",
            "risk_exponent must be 1 in a discriminatory auction, because the solver requires a utility that "
            f"is additive over the bids for several units; got {risk_exponent}",
        )
        require_input(
            risk_exponent == 1 or rule.structure != "all_pay",
            "risk_exponent must be 1 in an all-pay auction, because payoff^risk_exponent is undefined "
            f"for the negative payoffs of losers; got {risk_exponent}",
        )
        self.rule, self.distributions = rule, tuple(distributions)
        # A dominant strategy is optimal ex post, and so under any attitude to risk.
        self.risk_exponent = 1.0 if rule.truthful_mask.all() else risk_exponent
        self.has_uniform_price_risk = self.risk_exponent < 1 and rule.structure == "uniform_price"
        indices: dict[Hashable, int] = {}
        keys = [
            (rule.get_symmetry_key(bidder), table.levels.tobytes(), table.values.tobytes())
            for bidder, table in zip(range(rule.bidder_count), distributions, strict=True)
        ]
        self.class_indices = np.array([indices.setdefault(key, len(indices)) for key in keys])
        _, first_indices, self.class_sizes = np.unique(
            self.class_indices, return_index=True, return_counts=True
        )
        self.representatives: list[int] = first_indices.tolist()
        self.max_values = np.array([table.values[-1] for table in distributions])
        self.reserve_scores = rule.reserves * rule.score_weights
        self.max_score = float(max((self.max_values * rule.score_weights).max(), self.reserve_scores.max()))

    def compute_values(self, bidder: int, levels: Floats) -> Floats:
        """Return descending marginal values for independent quantile `levels`; both are (count, units)."""
        return np.sort(self.distributions[bidder].compute_quantiles(levels), axis=1)[:, ::-1]
