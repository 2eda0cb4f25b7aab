"""Default hyperparameters, by the size of the setting. None depends on time or on the unit of value."""

import math
from typing import Any

import torch

from emdcli.learning.regret.misreport_sampler import MisreportSampler
from emdcli.mechanisms.auction_setting import AuctionSetting, AuctionShape
from emdcli.mechanisms.base import Mechanism
from emdcli.mechanisms.fairness import Fairness
from emdcli.mechanisms.neural.regretnet import RegretNet
from emdcli.runtime.errors import require_input

DEFAULT_RELATIVE_BUDGET = 0.001
"""A fraction of `AuctionShape.width`."""
GPU_BATCH_FACTOR = 4
"""A GPU's step is bound by the latency of its kernels, so a larger batch adds little time."""
MAX_SMALL_GOOD_COUNT = 3
MAX_LAYER_COUNT, MAX_LAYER_WIDTH = 16, 1024


def validate_hidden_sizes(hidden: list[int] | None) -> None:
    """Raise InputError unless `hidden` is None or a list of layer widths within the limits."""
    require_input(
        hidden is None
        or (0 < len(hidden) <= MAX_LAYER_COUNT and all(0 < w <= MAX_LAYER_WIDTH for w in hidden)),
        f"search.hidden must list 1 to {MAX_LAYER_COUNT} widths from 1 to {MAX_LAYER_WIDTH}; got {hidden}",
    )


def choose_network_options(
    setting: AuctionSetting, hidden: list[int] | None, fairness: Fairness | None = None
) -> dict[str, Any]:
    """Return RegretNet's `sharing` and `hidden`, using only symmetries of both the values and `fairness`."""
    shape, values = setting.shape, setting.item_values
    is_bidder_symmetric = values.symmetric_bidders and (fairness is None or fairness.has_symmetric_bidders)
    is_item_symmetric = values.symmetric_items and (fairness is None or fairness.has_symmetric_items)
    if (
        is_bidder_symmetric
        and is_item_symmetric
        and shape.good_count > MAX_SMALL_GOOD_COUNT
        and not shape.demand_type.has_bundles
    ):
        return {"sharing": "bidders_and_items", "hidden": hidden or [24] * 3}
    input_count = shape.good_count * (
        min(shape.bidder_count, 3) if is_bidder_symmetric else shape.bidder_count
    )
    width = min(max(32, 8 * input_count), 128)
    return {"sharing": "bidders" if is_bidder_symmetric else "none", "hidden": hidden or [width] * 3}


def choose_sampler(setting: AuctionSetting, device: torch.device) -> MisreportSampler:
    """Return the batch layout. Groups share opponents only where bidders' values are independent."""
    shape = setting.shape
    profile_count = 768 if shape.good_count <= MAX_SMALL_GOOD_COUNT else 128
    if shape.bidder_count == 1:
        group_size = 32 if shape.good_count <= MAX_SMALL_GOOD_COUNT else profile_count
    else:
        group_size = 8 if setting.item_values.independent and shape.good_count <= MAX_SMALL_GOOD_COUNT else 1
    batch_factor = GPU_BATCH_FACTOR if device.type == "cuda" else 1
    return MisreportSampler(
        group_count=batch_factor * profile_count // group_size,
        group_size=group_size,
        ascent_step_count=3 if shape.good_count <= MAX_SMALL_GOOD_COUNT else 6,
    )


def choose_step_count(shape: AuctionShape, budget: float) -> int:
    """Return a count that grows with the setting, and up to fourfold as `budget` falls below the default."""
    base_count = (
        1500
        * min(shape.bidder_count, 2)
        * (1 if shape.good_count <= 2 else 2 if shape.good_count <= MAX_SMALL_GOOD_COUNT else 3)
    )
    budget_factor = math.sqrt(DEFAULT_RELATIVE_BUDGET * shape.width / budget)
    return round(base_count * min(max(budget_factor, 1), 4))


def choose_learning_rate(mechanism: Mechanism) -> float:
    """Return a lower rate for networks that may contain ReLUs, which die at RegretNet's rate."""
    return 0.02 if isinstance(mechanism, RegretNet) else 0.012


def choose_audit_row_count(sampler: MisreportSampler, step_count: int) -> int:
    """Return the profiles per calibration audit, so that audits take about a sixth of the time."""
    return max(24, sampler.group_count * sampler.group_size * step_count // 2500)
