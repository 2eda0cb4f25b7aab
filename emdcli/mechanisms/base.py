"""The base class of mechanisms: a bid range, and the options from which a file rebuilds the mechanism."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.deviations import DeviationEvaluator
from emdcli.runtime.arrays import Floats
from emdcli.runtime.errors import InputError
from emdcli.statistics.intervals import Range

GPU_BATCH_FACTOR = 64
"""The ratio of a GPU's batch size to a CPU's. It hides the latency of kernel launches."""


class OutcomeRanges(NamedTuple):
    """Bounds on revenue and regret that hold at every bid profile in the range."""

    revenue: Range
    max_regret: float

    @classmethod
    def from_individual_rationality(cls, shape: AuctionShape) -> OutcomeRanges:
        """Return the bounds for feasible allocations and payments from 0 to the reported value."""
        return cls(Range(0.0, shape.max_welfare), shape.max_value)

    @classmethod
    def from_bounds(cls, shape: AuctionShape, allocation: Floats, payments: Floats) -> OutcomeRanges:
        """Derive the bounds from those of `allocation` (2, bidders, goods) and `payments` (2, bidders)."""
        regrets = (shape.high * (allocation[1] - allocation[0])).sum(1) + payments[1] - payments[0]
        return cls(Range(*payments.sum(1).tolist()), float(regrets.max()))


class Mechanism(nn.Module, ABC):
    """Maps bids (batch, bidders, goods) to an allocation of the same shape and payments (batch, bidders).

    A subclass is built as `Subclass(shape, **options)` and has its `architecture` id in `ARCHITECTURES`.
    """

    architecture: ClassVar[str]
    is_truthful: ClassVar[bool] = False
    """Strategyproof by construction."""
    is_clamped: ClassVar[bool] = True
    """Whether a bid above `high` counts as `high`."""
    is_individually_rational: bool = True
    """By construction, a truthful bidder's utility is never negative."""
    low: Tensor
    high: Tensor

    def __init__(self, shape: AuctionShape, **options: Any) -> None:
        super().__init__()
        self.shape = shape
        self.options = options
        for bound_name in ("low", "high"):
            self.register_buffer(
                bound_name, torch.tensor(getattr(shape, bound_name), dtype=torch.float32), persistent=False
            )

    @classmethod
    def infer_options(cls, arrays: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
        """Return the constructor options that the shapes of a file's `arrays` determine."""
        return {}

    @property
    def batch_size(self) -> int:
        """The number of profiles per forward pass that fits the CPU cache."""
        return max(64, min(4096, 32768 // self.low.numel()))

    @property
    def device_batch_size(self) -> int:
        """The number of profiles per forward pass on the mechanism's present device."""
        return self.batch_size * (1 if self.low.is_cpu else GPU_BATCH_FACTOR)

    def create_deviation_evaluator(self) -> DeviationEvaluator:
        """Return the fastest evaluator for misreport searches, valid until the weights or device change."""
        return DeviationEvaluator(self.compute_outcome, self.device_batch_size)

    def get_outcome_ranges(self) -> OutcomeRanges | None:
        """Return the bounds that the architecture guarantees, or None if it guarantees none."""
        return None

    @abstractmethod
    def compute_outcome(self, bids: Tensor) -> tuple[Tensor, Tensor]:
        """Return the allocation and payments for `bids` (batch, bidders, goods), without range checks."""

    def forward(self, bids: Tensor) -> tuple[Tensor, Tensor]:
        """Return the allocation and payments for `bids` (batch, bidders, goods), clamped to `high`.

        Raises:
            InputError: the shape is wrong, or a bid is NaN or below `low`; raising a bid would violate IR.
        """
        if bids.shape[1:] != self.low.shape:
            expected = f"(batch, {self.shape.bidder_count}, {self.shape.good_count})"
            raise InputError(f"bids must have shape {expected}; got {tuple(bids.shape)}")
        if not (bids >= self.low).all():
            raise InputError(f"a bid is NaN or below the mechanism's lowest bids, {self.shape.low.tolist()}")
        return self.compute_outcome(torch.minimum(bids, self.high))


def compute_utilities(values: Tensor, allocation: Tensor, payments: Tensor) -> Tensor:
    """Return vᵢ · zᵢ − pᵢ, for `values` and `allocation` (..., goods) and `payments` (...)."""
    return (values * allocation).sum(-1) - payments
