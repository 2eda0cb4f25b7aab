"""A user's own `torch.nn.Module` as a mechanism."""

from typing import Any

from torch import Tensor, nn

from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.base import Mechanism
from emdcli.mechanisms.feasibility import require_feasible
from emdcli.runtime.errors import EmdError, InputError, require_input
from emdcli.runtime.imports import import_object


class ModuleAdapter(Mechanism):
    """Runs `Net(bidders, items, **kwargs)`, a user's `torch.nn.Module`.

    `model` holds the class, or its import path, as `_target_`, and the kwargs. `options` records a class by
    its qualified name. The constructor raises InputError if the network cannot be built.

    With `scale_bids`, the network sees bids divided by the highest possible bid, and its payments are
    multiplied back.
    """

    architecture = "custom"
    is_individually_rational = False

    def __init__(
        self,
        shape: AuctionShape,
        *,
        model: dict[str, Any],
        fairness: dict[str, Any] | None = None,
        scale_bids: bool = True,
    ) -> None:
        arguments = dict(model)
        target = arguments.pop("_target_", None)
        require_input(target, "search.model._target_ must name the network's class, such as my_net.Net")
        network_class = target if callable(target) else import_object(str(target))
        self.name = (
            f"{network_class.__module__}.{network_class.__qualname__}" if callable(target) else str(target)
        )
        super().__init__(shape, model={"_target_": self.name, **arguments}, fairness=fairness)
        try:
            self.net = network_class(shape.bidder_count, shape.item_count, **arguments)
        except Exception as error:
            raise InputError(
                f"cannot build {self.name}(bidders, items, ...): {_format_error(error)}"
            ) from error
        require_input(isinstance(self.net, nn.Module), f"{self.name} must be a torch.nn.Module")
        self.unit = float(shape.high.max()) if scale_bids else 1.0
        if not scale_bids:
            self.options["scale_bids"] = False

    def compute_outcome(self, bids: Tensor) -> tuple[Tensor, Tensor]:
        """Return the network's outputs, or raise EmdError if it fails or their shapes are wrong."""
        try:
            result = self.net(bids / self.unit)
        except Exception as error:
            raise EmdError(
                f"{self.name} failed on bids {tuple(bids.shape)}: {_format_error(error)}"
            ) from error
        outputs = result if isinstance(result, tuple | list) else [result]
        shapes = [
            tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__ for output in outputs
        ]
        if shapes != [bids.shape, bids.shape[:2]]:
            raise EmdError(
                f"{self.name} must return an allocation {tuple(bids.shape)} and payments "
                f"{tuple(bids.shape[:2])}; it returned {', '.join(map(str, shapes))}"
            )
        return outputs[0].to(bids.dtype), outputs[1].to(bids.dtype) * self.unit

    def forward(self, bids: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs as `Mechanism.forward` does, or raise EmdError if they are infeasible."""
        allocation, payments = super().forward(bids)
        if len(bids):
            require_feasible(self.shape, allocation, payments)
        return allocation, payments


def _format_error(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".splitlines()[0]
