"""Tariff affine maximisers: affine maximisers (Roberts 1979) whose maximum costs time linear in the items."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from emdcli.mechanisms.truthful.deterministic import Outcomes
from emdcli.mechanisms.truthful.tariff_kernels import compute_score_matrix, compute_tariff_outcomes
from emdcli.mechanisms.truthful.tariff_simd import FLOAT64_LANES
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import require_input


@dataclass(frozen=True, eq=False)
class TariffRule:
    """Chooses the regime ρ and allocation that attain Φ(b) = max_ρ −F_ρ + Σⱼ max(0, maxᵢ wᵢ (bᵢⱼ − R_ρij)).

    Bidder i pays its bid for the items it wins, less (Φ(b) − Φ(b with i's lowest bids)) / wᵢ. The rule is
    strategyproof and individually rational for any reserves, fees and positive weights.
    """

    reserves: Floats
    """R: (regimes, bidders, items), or (regimes, bidders, 1) if all items have the same reserves."""
    fees: Floats
    """F: (regimes,)"""
    weights: Floats
    """w: (bidders,)"""

    ARRAY_NAMES: ClassVar = ("reserves", "fees", "weights")

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, ArrayLike]) -> TariffRule:
        return cls(*(np.array(arrays[name], np.float64, order="C") for name in cls.ARRAY_NAMES))

    def to_arrays(self) -> dict[str, ArrayLike]:
        return dict(zip(self.ARRAY_NAMES, (self.reserves, self.fees, self.weights), strict=True))

    def require_valid(self, bidder_count: int, item_count: int) -> None:
        """Raise `InputError` unless the arrays fit the setting. The kernels do not check bounds."""
        regime_count = self.fees.size
        require_input(
            regime_count > 0
            and self.fees.shape == (regime_count,)
            and self.weights.shape == (bidder_count,)
            and self.reserves.shape in {(regime_count, bidder_count, count) for count in (1, item_count)},
            f"a tariff rule needs reserves (regimes, {bidder_count}, {item_count} or 1), fees (regimes,) and "
            f"weights ({bidder_count},); got {self.reserves.shape}, {self.fees.shape}, {self.weights.shape}",
        )
        require_input(
            all(np.isfinite(array).all() for array in (self.reserves, self.fees, self.weights)),
            "the reserves, fees and weights of a tariff rule must be finite",
        )
        require_input(self.weights.min() > 0, f"bidder weights must be above 0; got {self.weights.tolist()}")

    def normalise(self, lowest_bids: Floats) -> TariffRule:
        """The rule with the same outcomes, up to ties, with no reserve below its lowest bid."""
        lowest = lowest_bids if self.reserves.shape[2] > 1 else lowest_bids.min(1, keepdims=True)
        # An item that sells at any bid adds a constant to its regime's score, which moves to the fee.
        slack = (self.weights[:, None] * (lowest - self.reserves)).max(1, initial=0.0, keepdims=True)
        fees = self.fees - slack.mean((1, 2)) * lowest_bids.shape[1]
        return TariffRule(self.reserves + slack / self.weights[:, None], fees - fees.min(), self.weights)

    def convert_to_kernel_arrays(self, lowest_bids: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The `weights`, `offsets`, `floors` and `fees` of the kernels."""
        offsets = np.ascontiguousarray(self.reserves.transpose(0, 2, 1) * self.weights)
        return self.weights, offsets, np.ascontiguousarray(lowest_bids.T * self.weights), self.fees

    def choose_regimes(self, bids: Floats, lowest_bids: Floats) -> tuple[Ints, Outcomes]:
        """The chosen regimes (profiles,) and the outcomes, for `bids` (profiles, bidders, items)."""
        profile_count, bidder_count, item_count = bids.shape
        regimes = np.empty(profile_count, np.int64)
        winners = np.empty((profile_count, item_count), np.int64)
        outcomes = Outcomes(winners, np.empty((profile_count, bidder_count)))
        bids = np.ascontiguousarray(bids, np.float64)
        compute_tariff_outcomes(bids, *self.convert_to_kernel_arrays(lowest_bids), regimes, *outcomes)
        return regimes, outcomes

    def compute_outcomes(self, bids: Floats, lowest_bids: Floats) -> Outcomes:
        """The outcomes for `bids` (profiles, bidders, items), none below `lowest_bids` (bidders, items)."""
        return self.choose_regimes(bids, lowest_bids)[1]

    def compute_regime_scores(self, bids: Floats) -> Floats:
        """(regimes, profiles): the score of each regime, of which Φ is the maximum."""
        weights, offsets, _, fees = self.convert_to_kernel_arrays(np.zeros(bids.shape[1:]))
        scores = np.empty((len(fees), len(bids) + FLOAT64_LANES))
        compute_score_matrix(np.ascontiguousarray(bids, np.float64), weights, offsets, fees, scores)
        return scores[:, : len(bids)]
