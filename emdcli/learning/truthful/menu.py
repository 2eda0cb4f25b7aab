"""A menu of priced lotteries for one bidder (RochetNet, Dütting et al. 2019)."""

from dataclasses import dataclass, field

from emdcli.learning.truthful.ama import AmaSearch
from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.mechanisms.base import Mechanism
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import require_input


@dataclass(kw_only=True)
class MenuSearch(AmaSearch):
    """With one bidder, an affine maximiser over lotteries is such a menu, and its cheapest entry is free."""

    variant: str = field(default="lottery", init=False)

    def build_mechanism(self, setting: AuctionSetting, context: ExecutionContext) -> Mechanism:
        """Return the initial menu, or raise InputError unless `setting` has one bidder."""
        require_input(
            setting.shape.bidder_count == 1,
            f"search=menu needs one bidder, not {setting.shape.bidder_count}; "
            "set domain.bidders=1 or search=ama",
        )
        return super().build_mechanism(setting, context)
