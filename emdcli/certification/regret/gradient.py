"""`certifier=gradient`: gradient ascent from the truthful bid, which finds less regret than `audit`."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from emdcli.certification.batches import Columns
from emdcli.certification.regret.audit import convert_to_columns
from emdcli.certification.regret.base import RegretCertifier, RegretEvaluator
from emdcli.certification.regret.gradient_ascent import run_projected_ascent
from emdcli.certification.regret.misreports import Misreports, MisreportUtility
from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.mechanisms.base import Mechanism
from emdcli.runtime.errors import require_at_least, require_input, require_positive

DEFAULT_STEP_COUNT = 1000
DEFAULT_RATE = 0.02


@torch.no_grad()
def find_gradient_misreports(
    mechanism: Mechanism,
    profiles: Tensor,
    bidder: int,
    step_count: int = DEFAULT_STEP_COUNT,
    rate: float = DEFAULT_RATE,
) -> Misreports:
    """Return `bidder`'s best iterate of projected gradient ascent at `profiles` (rows, bidders, goods).

    `rate` is the step size for a bid range of width 1.
    """
    objective = MisreportUtility(mechanism, profiles.to(mechanism.low.device), bidder)
    step_size = rate * objective.width
    result = run_projected_ascent(
        objective.compute_gradient,
        objective.project_bids,
        objective.truthful_bids,
        step_count=step_count,
        get_step_size=lambda step: step_size,
        start_objectives=objective.compute_utility(objective.truthful_bids),
    )
    return Misreports(*(tensor.to(profiles.device) for tensor in objective.replay_bids(result.points[:, 0])))


@dataclass(kw_only=True)
class GradientAscentAudit(RegretCertifier):
    """Estimates regret as Dütting et al. (2019) do. `check_mechanism` requires a gradient in the bids."""

    supports_gpu: ClassVar[bool] = True
    steps: int = DEFAULT_STEP_COUNT
    rate: float = DEFAULT_RATE

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least("certifier.steps", self.steps, 1)
        require_positive("certifier.rate", self.rate)

    def check_mechanism(self, mechanism: Mechanism, setting: AuctionSetting) -> None:
        super().check_mechanism(mechanism, setting)
        objective = MisreportUtility(mechanism, mechanism.high[None], 0)
        require_input(
            objective.compute_gradient(objective.truthful_bids) is not None,
            "this mechanism has no gradient in the bids, so certifier=gradient would find nothing; "
            "use certifier=audit",
        )

    def get_batch_size(self, mechanism: Mechanism) -> int:
        return mechanism.batch_size // 8

    def create_regret_evaluator(self, mechanism: Mechanism) -> RegretEvaluator:
        def evaluate_regret(profiles: Tensor, bidder: int) -> Columns:
            misreports = find_gradient_misreports(mechanism, profiles, bidder, self.steps, self.rate)
            return convert_to_columns(mechanism, profiles[:, bidder], misreports)

        return evaluate_regret
