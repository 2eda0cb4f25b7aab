"""The protocol of a search over auctions."""

from typing import ClassVar, Protocol

from emdcli.learning.results import TrainingResult
from emdcli.runtime.context import ExecutionContext
lazy from emdcli.mechanisms.auction_setting import AuctionSetting
lazy from emdcli.mechanisms.base import Mechanism


class AuctionSearch(Protocol):
    pipeline_id: ClassVar[str] = "auction"

    def build_mechanism(self, setting: AuctionSetting, context: ExecutionContext) -> Mechanism:
        """Return the untrained mechanism. Raises InputError for an unsupported setting."""

    def fit_mechanism(
        self, mechanism: Mechanism, setting: AuctionSetting, context: ExecutionContext
    ) -> TrainingResult:
        """Train `mechanism` in place, and leave it on the CPU in evaluation mode."""
