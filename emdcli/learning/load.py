"""`search=load`: a saved mechanism, or a user's network with its weights, without training."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from emdcli.learning.results import TrainingResult
from emdcli.mechanisms.auction_setting import AuctionSetting, AuctionShape
from emdcli.mechanisms.base import Mechanism
from emdcli.mechanisms.neural.module_adapter import ModuleAdapter
from emdcli.mechanisms.serialization import has_bare_weights, load_bare_weights, read_mechanism
from emdcli.mechanisms.truthful.deterministic import DeterministicAuction
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import require_input


@dataclass(kw_only=True)
class MechanismLoader:
    """Loads the `.npz` file at `path`. `model["_target_"]` is a user's class, or its import path."""

    pipeline_id: ClassVar[str] = "auction"

    path: str
    model: dict[str, Any] = field(default_factory=lambda: {"_target_": None})
    scale_bids: bool | None = None
    """For bare weights: whether the network expects bids divided by the highest possible bid.

    None means undeclared. The migration of format 1 configs, which always scaled, sets it.
    """

    def build_mechanism(self, setting: AuctionSetting, context: ExecutionContext) -> Mechanism:
        """Return the loaded mechanism, or raise InputError if the file does not match `setting`."""
        model = {key: value for key, value in self.model.items() if key != "_target_" or value}
        if model and has_bare_weights(self.path):
            highest_bid = float(setting.shape.high.max())
            require_input(
                self.scale_bids is not None or highest_bid == 1,
                f"{self.path} does not record the unit of its network's inputs; set search.scale_bids=true "
                f"if it expects bids divided by {highest_bid:g}, or search.scale_bids=false for raw bids",
            )
            adapter = ModuleAdapter(setting.shape, model=model, scale_bids=self.scale_bids is not False)
            load_bare_weights(self.path, adapter.net)
            return adapter.eval()
        mechanism = read_mechanism(self.path, model)
        require_input(
            self.scale_bids is not False or mechanism.options.get("scale_bids") is False,
            f"search.scale_bids=false applies to bare weights only; {self.path} records its own scaling",
        )
        saved_shape, domain_shape = mechanism.shape, setting.shape
        require_input(
            _format_setting(saved_shape) == _format_setting(domain_shape),
            f"{self.path} is for {_format_setting(saved_shape)}, "
            f"but the domain has {_format_setting(domain_shape)}",
        )
        require_input(
            np.all((domain_shape.low >= saved_shape.low) & (domain_shape.high <= saved_shape.high)),
            f"{self.path} takes bids from {_format_bid_range(saved_shape)}, "
            f"but these values run from {_format_bid_range(domain_shape)}; "
            "keep them inside that range, with values.cap if they are too high",
        )
        return mechanism

    def fit_mechanism(
        self, mechanism: Mechanism, setting: AuctionSetting, context: ExecutionContext
    ) -> TrainingResult:
        """Leave `mechanism` unchanged, and return the tables of its rule if it has any."""
        return TrainingResult(
            tables=mechanism.build_rule_tables() if isinstance(mechanism, DeterministicAuction) else {}
        )


def _format_setting(shape: AuctionShape) -> str:
    demand = shape.demand_type.format_name(shape.k)
    return f"{shape.bidder_count} bidders, {shape.item_count} items and {demand} demand"


def _format_bid_range(shape: AuctionShape) -> str:
    return " to ".join(
        f"{bound.flat[0]:g}" if np.ptp(bound) == 0 else str(bound.tolist())
        for bound in (shape.low, shape.high)
    )
