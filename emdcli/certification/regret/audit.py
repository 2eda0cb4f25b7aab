"""`certifier=audit`, the default for auctions: a misreport search, which gives lower bounds on regret."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from emdcli.certification.batches import Columns
from emdcli.certification.regret.base import RegretCertifier, RegretEvaluator
from emdcli.certification.regret.misreports import (
    FULL_SEARCH,
    Misreports,
    MisreportSearchConfig,
    find_best_misreports,
)
from emdcli.certification.truthful_metrics import get_rounding_tolerance
from emdcli.mechanisms.base import Mechanism
from emdcli.runtime.errors import require_input

MAX_VALUES = {"candidates": 16_384, "starts": 256, "steps": 100_000}


@dataclass(kw_only=True)
class RegretAudit(RegretCertifier):
    """Runs `find_best_misreports`; the added fields are those of `MisreportSearchConfig`."""

    supports_gpu: ClassVar[bool] = True
    candidates: int = FULL_SEARCH.candidate_count
    starts: int = FULL_SEARCH.start_count
    steps: int = FULL_SEARCH.step_count

    def __post_init__(self) -> None:
        super().__post_init__()
        for key, maximum in MAX_VALUES.items():
            value = getattr(self, key)
            require_input(
                2 <= value <= maximum, f"certifier.{key} must be from 2 to {maximum:,}; got {value}"
            )

    def create_regret_evaluator(self, mechanism: Mechanism) -> RegretEvaluator:
        config = MisreportSearchConfig(self.candidates, self.starts, self.steps)

        def evaluate_regret(profiles: Tensor, bidder: int) -> Columns:
            misreports = find_best_misreports(mechanism, profiles, bidder, config, self.seed)
            return convert_to_columns(mechanism, profiles[:, bidder], misreports)

        return evaluate_regret


def convert_to_columns(mechanism: Mechanism, truthful_bids: Tensor, misreports: Misreports) -> Columns:
    """Return a `RegretEvaluator`'s columns. A truthful mechanism's gains within rounding count as 0."""
    is_significant = misreports.regret_lower_bound > (
        get_rounding_tolerance(mechanism) if mechanism.is_truthful else 0.0
    )
    bids = torch.where(is_significant[:, None], misreports.bids, truthful_bids)
    return {"found": (misreports.regret_lower_bound * is_significant).numpy(), "misreport": bids.numpy()}
