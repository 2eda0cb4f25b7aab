"""`search=sinkhorn`: a network whose allocation is a transport plan, on the shared trainer."""

from dataclasses import dataclass

from emdcli.learning.regret.default_hyperparameters import choose_network_options, validate_hidden_sizes
from emdcli.learning.regret.trainer import RegretTrainer
from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.mechanisms.base import Mechanism
from emdcli.mechanisms.neural.sinkhorn import SinkhornNetwork
from emdcli.runtime.errors import require_at_least, require_input


@dataclass(kw_only=True)
class SinkhornSearch(RegretTrainer):
    """Trains the network of Curry et al. (2022). `conf/search/sinkhorn.yaml` describes the fields."""

    hidden: list[int] | None = None
    temperature: float = 0.05
    iterations: int = 6

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_hidden_sizes(self.hidden)
        require_input(
            0 < self.temperature <= 1, f"search.temperature must lie in (0, 1]; got {self.temperature}"
        )
        require_at_least("search.iterations", self.iterations, 2)

    def build_network(self, setting: AuctionSetting) -> Mechanism:
        options = choose_network_options(setting, self.hidden)
        return SinkhornNetwork(
            setting.shape, temperature=self.temperature, iterations=self.iterations, **options
        )
