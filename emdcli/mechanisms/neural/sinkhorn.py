"""Allocation by entropic optimal transport (Curry, Lyi, Goldstein and Dickerson 2022)."""

from typing import Any

import torch
from torch import Tensor, nn

from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.neural.allocations import AllocationLayer, round_to_feasible
from emdcli.mechanisms.neural.regretnet import RegretNet
from emdcli.runtime.errors import require_input


class SinkhornAllocation(AllocationLayer):
    """A fixed number of Sinkhorn iterations in the log domain, then rounding onto the feasible set.

    Rows are bidders and a dummy who takes what is unsold. Columns are items and, unless demand is exact, a
    dummy that meets unused demand. The temperature falls from 1 over the first half of the iterations.
    """

    log_rows: Tensor
    log_columns: Tensor

    def __init__(self, shape: AuctionShape, temperature: float, iteration_count: int) -> None:
        super().__init__()
        self.shape, self.temperature, self.iteration_count = shape, temperature, iteration_count
        total_demand, rows, columns = (
            shape.bidder_count * shape.k,
            [shape.k] * shape.bidder_count,
            [1] * shape.item_count,
        )
        if not shape.demand_type.is_exact:
            rows, columns = [*rows, shape.item_count], [*columns, total_demand]
        elif total_demand < shape.item_count:
            rows.append(shape.item_count - total_demand)
        self.register_buffer("log_rows", torch.tensor(rows).log()[:, None, None], persistent=False)
        self.register_buffer("log_columns", torch.tensor(columns).log()[:, None], persistent=False)

    def forward(self, scores: Tensor) -> Tensor:
        """Allocate by `scores` (batch, bidders, 1, items), in units of the final temperature."""
        bidder_count, item_count = self.shape.bidder_count, self.shape.item_count
        padding = (0, 0, 0, len(self.log_columns) - item_count, 0, len(self.log_rows) - bidder_count)
        log_plan = nn.functional.pad(self.temperature * scores[:, :, 0].permute(1, 2, 0), padding)
        annealing_step_count = self.iteration_count // 2
        for iteration in range(self.iteration_count):
            if iteration:
                log_plan = log_plan.log_softmax(0) + self.log_columns
            if 0 < iteration <= annealing_step_count:
                log_plan = log_plan / self.temperature ** (1 / annealing_step_count)
            log_plan = log_plan.log_softmax(1) + self.log_rows
        return round_to_feasible(log_plan.softmax(0)[:bidder_count, :item_count].permute(2, 0, 1), self.shape)


class SinkhornNetwork(RegretNet):
    """The temperature and the iterations are part of the mechanism: changing either raises its regret."""

    architecture = "sinkhorn"

    def __init__(self, shape: AuctionShape, *, temperature: float, iterations: int, **options: Any) -> None:
        require_input(
            not shape.demand_type.has_bundles,
            "search=sinkhorn matches bidders to items, not to bundles; search=regretnet would fit",
        )
        super().__init__(
            shape, **options, allocation_layer=SinkhornAllocation(shape, temperature, iterations)
        )
        self.options |= {"temperature": temperature, "iterations": iterations}
