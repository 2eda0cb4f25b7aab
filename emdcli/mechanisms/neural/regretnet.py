"""RegretNet (Dütting et al. 2019), with one small body for allocation and payments."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import softplus

from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.base import Mechanism, OutcomeRanges
from emdcli.mechanisms.deviations import DeviationEvaluator
from emdcli.mechanisms.fairness import Fairness
from emdcli.mechanisms.neural.allocations import AllocationLayer, ItemSoftmax, build_softmax_allocation
from emdcli.mechanisms.neural.backbones import BACKBONES
lazy from emdcli.mechanisms.neural.compiled_deviations import CompiledDeviationEvaluator

INPUT_SPAN = 4.0
"""Each bid's range is normalized to an interval of this length around 0."""
SCORE_SPAN = 16.0
"""The change of a score as its bid crosses the median range. It makes the initial allocation efficient."""
PRICE_SPAN = 32.0
"""The median bid range, in units of the softplus width of the price clipping."""
OUTPUT_GAIN = 2.5
MAX_COMPILED_WIDTH = 256
"""Wider layers do not fit the CPU cache, where torch's matrix product is faster than the compiled one."""


class RegretNet(Mechanism):
    """Feasible and individually rational by construction, and only approximately strategyproof.

    For each bid b the body gives scores, which set the allocation, and an asking price q. The price per unit
    is q clipped softly to [low, b]: b − ∫ σ(t − q) dt, from low to b. A truthful auction's prices hardly
    depend on the bidder's own bid, so they are easier to learn this way than as a fraction of the bid.
    """

    architecture = "regretnet"
    centre: Tensor
    scale: Tensor

    def __init__(
        self,
        shape: AuctionShape,
        *,
        hidden: list[int],
        sharing: str = "none",
        fairness: dict[str, Any] | None = None,
        allocation_layer: AllocationLayer | None = None,
    ) -> None:
        super().__init__(shape, hidden=hidden, sharing=sharing, fairness=fairness)
        spans = self.high - self.low
        self.width = float(spans[spans > 0].median())
        self.register_buffer("centre", (self.low + self.high) / 2, persistent=False)
        self.register_buffer("scale", torch.where(spans > 0, INPUT_SPAN / spans, 0), persistent=False)
        # An efficient allocation is a poor initialisation under a tight fairness constraint.
        constraint = Fairness.from_mechanism(self)
        self.bid_score_weight = SCORE_SPAN / self.width * (constraint.min_distance if constraint else 1)
        self.allocation_layer = allocation_layer or build_softmax_allocation(shape)
        self.body = BACKBONES[sharing](
            shape.bidder_count, shape.good_count, self.allocation_layer.channel_count + 1, hidden
        )

    def get_outcome_ranges(self) -> OutcomeRanges:
        return OutcomeRanges.from_individual_rationality(self.shape)

    def create_deviation_evaluator(self) -> DeviationEvaluator:
        if not (
            self.low.is_cpu
            and self.low.dtype == torch.float32
            and isinstance(self.allocation_layer, ItemSoftmax)
            and max(self.options["hidden"], default=0) <= MAX_COMPILED_WIDTH
        ):
            return super().create_deviation_evaluator()
        return CompiledDeviationEvaluator(
            self.body,
            [self.low, self.centre, self.scale],
            output_gain=OUTPUT_GAIN,
            score_weight=float(self.bid_score_weight),
            sharpness=PRICE_SPAN / self.width,
            min_price=-PRICE_SPAN,
        )

    def compute_outcome(self, bids: Tensor) -> tuple[Tensor, Tensor]:
        centred = bids - self.centre
        outputs = OUTPUT_GAIN * self.body(centred * self.scale)
        allocation = self.allocation_layer(outputs[:, :, 1:] + centred[:, :, None] * self.bid_score_weight)
        # A lower price does not change the outcome, but would lose float32 precision.
        sharpness, prices = PRICE_SPAN / self.width, outputs[:, :, 0].clamp(min=-PRICE_SPAN)
        surplus = softplus(centred * sharpness - prices) - softplus(
            (self.low - self.centre) * sharpness - prices
        )
        return allocation, (allocation * (bids - surplus / sharpness)).sum(2)
