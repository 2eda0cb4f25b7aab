"""A mechanism's metrics under truthful bids: revenue, welfare, IR violation and unfairness."""

import math

import numpy as np
import torch
from torch import Tensor

from emdcli.certification.batches import Columns, map_checkpointed
from emdcli.certification.censoring import find_censored_profiles, is_capped
from emdcli.certification.expectation_bounds import compute_expectation_bound
from emdcli.certification.results import IrViolation, TruthfulMetrics
from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.mechanisms.base import Mechanism, OutcomeRanges, compute_utilities
from emdcli.mechanisms.fairness import Fairness
from emdcli.mechanisms.feasibility import require_feasible
from emdcli.mechanisms.placement import place_mechanism
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.devices import copy_to_device
from emdcli.runtime.random_streams import RandomStream, StreamSlice
from emdcli.statistics.concentration import compute_bernstein_interval
from emdcli.statistics.intervals import Interval, Range

BIDS_PER_BATCH = 2**18
MAX_BIDS_PER_CPU_PASS = 2**13
"""Above this, the allocator returns a network's activations to the system, which doubles the time."""


def get_rounding_tolerance(mechanism: Mechanism) -> float:
    """Return the utility difference that float32 rounding alone can cause."""
    return 1e-6 * mechanism.shape.max_welfare


@torch.no_grad()
def compute_checked_outcome(mechanism: Mechanism, bids: Tensor) -> tuple[Tensor, Tensor]:
    """Return the outcome of `bids` (rows, bidders, goods) on the mechanism's device.

    Raises:
        EmdError: the outcome is infeasible.
    """
    batch_size = mechanism.device_batch_size
    if mechanism.low.is_cpu:
        batch_size = min(batch_size, max(64, MAX_BIDS_PER_CPU_PASS // mechanism.low.numel()))
    batches = [mechanism(batch) for batch in bids.to(mechanism.low.device).split(batch_size)]
    allocation, payments = (torch.cat(column) for column in zip(*batches, strict=True))
    require_feasible(mechanism.shape, allocation, payments)
    return allocation, payments


def measure_truthful_metrics(
    mechanism: Mechanism,
    ranges: OutcomeRanges | None,
    setting: AuctionSetting,
    stream: RandomStream,
    sample_count: int,
    delta: float,
    context: ExecutionContext,
) -> TruthfulMetrics:
    """Measure `mechanism` on `sample_count` profiles of `stream`, with 1 − `delta` intervals.

    If `ranges` is None, the revenue interval is only an estimate. An infeasible outcome raises `EmdError`.

    A mechanism that does not clamp bids is run on the uncapped values. Its revenue and welfare are then
    truncated at the top of their ranges, so their intervals have a lower end only.
    """
    shape, has_cap = mechanism.shape, is_capped(setting)
    uncapped_values = setting.item_values.remove_cap() if has_cap and not mechanism.is_clamped else None
    batch_size = BIDS_PER_BATCH // mechanism.low.numel()
    stream_slices = [
        stream.take_slice(min(batch_size, sample_count - start), start)
        for start in range(0, sample_count, batch_size)
    ]

    def process_batch(batch: int) -> Columns:
        if uncapped_values is not None:
            profiles = torch.tensor(
                uncapped_values.draw_values(stream_slices[batch]), device=mechanism.low.device
            )
            return _compute_batch_totals(mechanism, profiles, shape.max_welfare)
        profiles = copy_to_device(setting.draw_profiles(stream_slices[batch]), mechanism.low.device)
        return _compute_batch_totals(mechanism, profiles, math.inf)

    with place_mechanism(mechanism, context) as device_context:
        batch_sizes = [batch.count for batch in stream_slices]
        totals = map_checkpointed("revenue", batch_sizes, process_batch, device_context)
    # Without a derived range, the observed revenues and the bids' range give only a scale.
    nominal = ranges.revenue if ranges else Range(0.0, float(shape.high.sum()))
    observed = Range(float(totals["revenue_least"].min()), float(totals["revenue_most"].max()))
    bounds = Range(min(nominal.low, observed.low), max(nominal.high, observed.high))
    censored_rate = (
        0.0 if uncapped_values else _bound_censored_rate(mechanism, setting, stream_slices, delta / 2)
    )
    sampling_delta = delta / 2 if censored_rate else delta

    def compute_interval(name: str, limits: Range, is_unbounded: bool = False) -> Interval:
        mean, low, high = _compute_interval_from_totals(totals, name, sample_count, limits, sampling_delta)
        margin = censored_rate * limits.width
        return Interval(
            mean, max(limits.low, low - margin), math.inf if is_unbounded else min(limits.high, high + margin)
        )

    observation_count = sample_count * shape.bidder_count
    fairness = Fairness.from_mechanism(mechanism)
    return TruthfulMetrics(
        revenue=compute_interval("revenue", bounds, has_cap and not mechanism.is_clamped),
        # The checkpoints of format 1 have no welfare.
        welfare=compute_interval("welfare", Range(0.0, shape.max_welfare), has_cap)
        if "welfare" in totals
        else None,
        ir_violation=IrViolation(
            mean=float(totals["ir_mean"].sum()) / observation_count,
            rate=float(totals["ir_rate"].sum()) / observation_count,
            max=float(totals["ir_max"].max()),
        ),
        unfairness=compute_interval("unfairness", Range(0.0, fairness.max_unfairness)) if fairness else None,
    )


def _bound_censored_rate(
    mechanism: Mechanism, setting: AuctionSetting, stream_slices: list[StreamSlice], delta: float
) -> float:
    """An upper confidence bound on the probability that the cap changes the bids that `mechanism` sees.

    It is 0 if the mechanism clamps each bid at the cap anyway.
    """
    shape = setting.shape
    clamps_at_cap = (
        mechanism.is_clamped
        and shape.good_count == shape.item_count
        and np.all(mechanism.shape.high <= shape.high)
    )
    if clamps_at_cap or not is_capped(setting):
        return 0.0
    is_censored = np.concatenate([find_censored_profiles(setting, batch) for batch in stream_slices])
    return compute_expectation_bound(is_censored.astype(np.float64), 1.0, delta)


def _compute_batch_totals(mechanism: Mechanism, profiles: Tensor, max_sample: float) -> Columns:
    """Return one batch's sums and extrema, with revenue and welfare truncated at `max_sample`.

    The keys are stored in checkpoints.
    """
    allocation, payments = compute_checked_outcome(mechanism, profiles)
    violations = -compute_utilities(profiles, allocation, payments).double()
    violations = violations * (violations > get_rounding_tolerance(mechanism))
    revenue = payments.double().sum(1).clamp(max=max_sample)
    welfare = (profiles * allocation).double().sum((1, 2)).clamp(max=max_sample)
    totals = {"revenue_least": revenue.min(), "revenue_most": revenue.max()}
    totals |= {
        "ir_mean": violations.sum(),
        "ir_rate": (violations > 0).sum(),
        "ir_max": violations.max().abs(),
    }
    samples = {"revenue": revenue, "welfare": welfare}
    if fairness := Fairness.from_mechanism(mechanism):
        batches = allocation.split(mechanism.batch_size)
        samples["unfairness"] = torch.cat([fairness.compute_unfairness(batch) for batch in batches]).double()
    for name, sample in samples.items():
        totals |= {name: sample.sum(), f"{name}_squares": sample.square().sum()}
    return {name: total.cpu().numpy()[None] for name, total in totals.items()}


def _compute_interval_from_totals(
    totals: Columns, name: str, sample_count: int, bounds: Range, delta: float
) -> Interval:
    mean = float(totals[name].sum()) / sample_count
    squared_deviations = max(0.0, float(np.sum(totals[f"{name}_squares"])) - sample_count * mean**2)
    variance = squared_deviations / max(1, sample_count - 1)
    return compute_bernstein_interval(mean, variance, sample_count, bounds, delta)
