"""`certifier=global`: the table of `bnb`, and bounds on the maximum regret over all profiles."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch

from emdcli.certification.output_ranges import derive_outcome_ranges
from emdcli.certification.regret.bnb import BranchAndBoundCertifier
from emdcli.certification.regret.prover import RoundingMargin, replay_misreports, require_consistent_bounds
from emdcli.certification.results import GlobalRegretBounds, RegretSummary
from emdcli.data.value_profiles import ValueProfiles
from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.mechanisms.base import Mechanism
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import require_input
lazy from emdcli.verification.global_regret import bound_global_regret

MAX_INPUTS = 6


@dataclass(kw_only=True)
class GlobalRegretCertifier(BranchAndBoundCertifier):
    """Adds a branch and bound over all profiles, which `seconds` and `boxes` also limit."""

    default_sample_count = 200
    seconds: float = 110.0
    boxes: int = 1_000_000_000

    def check_mechanism(self, mechanism: Mechanism, setting: AuctionSetting) -> None:
        super().check_mechanism(mechanism, setting)
        require_input(
            mechanism.shape.low.size <= MAX_INPUTS,
            f"certifier=global supports at most {MAX_INPUTS} bids per profile (bidders × goods); got "
            f"{mechanism.shape.low.size}; use certifier=bnb",
        )

    def certify_regret(
        self,
        mechanism: Mechanism,
        profiles: ValueProfiles,
        max_regret: float | None,
        context: ExecutionContext,
    ) -> tuple[RegretSummary, pd.DataFrame]:
        bounds = self.compute_global_bounds(mechanism, context)
        regret, table = super().certify_regret(mechanism, profiles, bounds.upper_bound, context)
        bounds = _improve_witness(bounds, table, mechanism)
        require_consistent_bounds(np.array(bounds.lower_bound), np.array(bounds.upper_bound))
        is_gap_open = not bounds.upper_bound - bounds.lower_bound <= self.get_target_gap(mechanism)
        return replace(regret, worst_case=replace(bounds, is_gap_open=is_gap_open)), table

    def compute_global_bounds(self, mechanism: Mechanism, context: ExecutionContext) -> GlobalRegretBounds:
        """Bound the maximum regret of any bidder at any profile.

        Raises `InputError` if `mechanism` cannot be traced, and `EmdError` if it contradicts its trace.
        """
        self.verify_trace(mechanism)
        margin = RoundingMargin(mechanism)
        result = bound_global_regret(
            mechanism, self.get_solver_gap(margin), self.boxes, self.seconds, context
        )
        values, bids = np.roll(result.points.reshape(2, 1, *mechanism.low.shape), result.bidder, 2)
        profiles = torch.tensor(values, dtype=torch.float32).clamp(mechanism.low, mechanism.high)
        lower_bound, misreports = replay_misreports(
            mechanism, profiles, result.bidder, bids[:, result.bidder]
        )
        upper_bound = result.upper_bound + margin.compute_row_margins(profiles, misreports, result.bidder)
        require_consistent_bounds(lower_bound, upper_bound)
        if ranges := derive_outcome_ranges(mechanism):
            upper_bound = upper_bound.clip(max=max(ranges.max_regret, lower_bound.item()))
        return GlobalRegretBounds(
            lower_bound=lower_bound.item(),
            upper_bound=upper_bound.item(),
            is_gap_open=not (upper_bound - lower_bound).item() <= self.get_target_gap(mechanism),
            bidder=result.bidder,
            profile=profiles[0].tolist(),
            misreport=misreports[0].tolist(),
            box_count=result.box_count,
            seconds=result.seconds,
        )


def _improve_witness(
    bounds: GlobalRegretBounds, table: pd.DataFrame, mechanism: Mechanism
) -> GlobalRegretBounds:
    """Replace the witness by the row of the regret table with the largest gain, if that is larger."""
    row = table.iloc[int(table["found"].argmax())]
    if row["found"] <= bounds.lower_bound:
        return bounds
    return replace(
        bounds,
        lower_bound=float(row["found"]),
        bidder=int(row["bidder"]),
        profile=row.filter(regex="^v_").to_numpy(float).reshape(mechanism.low.shape).tolist(),
        misreport=row.filter(regex="^misreport_").to_numpy(float).tolist(),
    )
