"""The controller of the Lagrange multiplier that keeps mean regret within a budget."""

from collections.abc import Callable

import torch
from torch import Tensor

from emdcli.certification.regret.misreports import find_best_misreports
from emdcli.learning.regret.misreport_sampler import RegretBatch
from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.base import Mechanism

MAX_INITIAL_TARGET_RATIO, MAX_RELATIVE_TARGET = 24.0, 0.024
"""The target decays geometrically from this multiple of the budget, or this fraction of the bid range."""
TARGET_DECAY_END = 0.75
FINAL_TARGET_RATIO = 0.82
"""The final target as a fraction of the budget; the margin covers the audits' sampling error."""
AUDIT_PROGRESS = (0.45, 0.65, 0.77, 0.86, 0.93)
AUDIT_DECAY = 0.4
"""The factor applied to the sums of earlier audits at each new audit."""
TOTAL_INTEGRAL_GAIN = 32.0
"""The logarithm of the integral term can change by at most ln 2 times this in one run."""
MULTIPLIER_RANGE = (0.01, 1e5)


class MultiplierController:
    """Proportional-integral control of the regret multiplier, in the log domain.

    The misreport search of training underestimates regret. Calibration audits measure the ratio.

    Args:
        budget: the limit on mean regret, in the unit of the values.
        step_count: the length of training.
        device: where training runs. The state is kept on it if it is a CUDA GPU, and else on the CPU.
    """

    def __init__(self, budget: float, shape: AuctionShape, step_count: int, device: torch.device) -> None:
        self.budget = budget
        self.initial_target_ratio = min(
            MAX_INITIAL_TARGET_RATIO, max(1, MAX_RELATIVE_TARGET * shape.width / budget)
        )
        self.audit_steps = {int(fraction * step_count) for fraction in AUDIT_PROGRESS}
        self.gain = min(0.05, TOTAL_INTEGRAL_GAIN / step_count)
        self.integral_term, self.smoothed_regret, self.audited_regret_sum, self.training_regret_sum = (
            torch.tensor(value, dtype=torch.float64, device=device if device.type == "cuda" else "cpu")
            for value in (2.0 * shape.bidder_count, self.initial_target_ratio * budget, 1.3 * budget, budget)
        )

    def get_state_tensors(self) -> dict[str, Tensor]:
        """Return the state by checkpoint key. Copying into these tensors restores it."""
        return {
            "multiplier": self.integral_term,
            "recent": self.smoothed_regret,
            "found": self.audited_regret_sum,
            "seen": self.training_regret_sum,
        }

    def run_audit(
        self, mechanism: Mechanism, sample_batch: Callable[[], RegretBatch], row_count: int
    ) -> None:
        """Update the calibration from `row_count` new profiles, which contribute no gradient."""
        prior_sum, samples = 0.02 * self.budget * row_count, []
        while row_count:
            with torch.no_grad():
                batch = sample_batch()
            indices = torch.linspace(0, len(batch.values) - 1, min(row_count, len(batch.values))).long()
            samples.append([tensor[indices] for tensor in (batch.values, batch.bidder, batch.regret)])
            row_count -= len(indices)
        values, bidders, training_regrets = map(torch.cat, zip(*samples, strict=True))
        audited_regrets = find_best_misreports(mechanism, values, bidders).regret_lower_bound
        self.audited_regret_sum.mul_(AUDIT_DECAY).add_(prior_sum + float(audited_regrets.sum()))
        self.training_regret_sum.mul_(AUDIT_DECAY).add_(prior_sum + float(training_regrets.sum()))

    def estimate_audited_regret(self, training_regret: Tensor) -> Tensor:
        """Return `training_regret` scaled by the calibration ratio, which is at least 1."""
        ratio = (self.audited_regret_sum / self.training_regret_sum).clamp_(min=1)
        return training_regret * ratio.to(training_regret)

    def get_target(self, progress: float) -> float:
        """Return the mean regret that the controller tracks at `progress` in [0, 1)."""
        exponent = max(0, 1 - progress / TARGET_DECAY_END)
        return float(FINAL_TARGET_RATIO * self.budget * self.initial_target_ratio**exponent)

    def update_multiplier(self, training_regret: Tensor, target: Tensor) -> Tensor:
        """Record one step's mean regret, and return the multiplier. It does not synchronize with the host."""
        smoothed = self.smoothed_regret.lerp_(training_regret.to(self.smoothed_regret), 0.05)
        ratio = (self.estimate_audited_regret(smoothed) / target.to(smoothed)).clamp_(0.5, 2)
        self.integral_term.mul_(ratio**self.gain).clamp_(*MULTIPLIER_RANGE)
        return (self.integral_term * ratio.sqrt()).to(training_regret)
