"""The base class of certifiers that prove an upper bound on regret, and their rounding margin.

A bound is proved for the network's stored weights in exact arithmetic. The mechanism runs in float32, whose
worst-case error exceeds any useful gap and is never approached, so its rounding error is measured and added.
"""

import copy
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from emdcli.certification.batches import Columns, map_checkpointed
from emdcli.certification.regret.base import RegretCertifier, RegretEvaluator
from emdcli.certification.regret.gradient import find_gradient_misreports
from emdcli.certification.regret.misreports import MisreportUtility, find_best_misreports
from emdcli.certification.results import RegretSummary
from emdcli.certification.truthful_metrics import get_rounding_tolerance
from emdcli.data.value_profiles import ValueProfiles
from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.mechanisms.base import Mechanism
from emdcli.runtime.arrays import Floats
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError, InputError, require_input, require_positive
from emdcli.statistics.formatting import format_upper_bound
from emdcli.storage.migrations import read_format_1_ascent_gains
from emdcli.verification.builder import UntraceableError
from emdcli.verification.graph import ComputationGraph, build_gain_graph
from emdcli.verification.graph_check import build_verified_graph
from emdcli.verification.probes import generate_probe_bids

DEFAULT_GAP = 1e-4
MAX_GOODS = 5
SAFETY_FACTOR = 4
"""A gain is the difference of two utilities; each may have twice the largest measured rounding error."""
MARGIN_PROFILE_COUNT, PERTURBATION_COUNT = 2048, 8

type RegretSolver = Callable[[Floats, int], tuple[Floats, float]]
"""Maps a profile and a bidder to the best misreport found and an exact-arithmetic upper bound on regret."""


class RoundingMargin:
    """An empirical bound on the float32 rounding error of a gain, by comparison with float64."""

    def __init__(self, mechanism: Mechanism) -> None:
        self.mechanism, self.float64_mechanism = mechanism, copy.deepcopy(mechanism).double()
        generator, shape = torch.Generator().manual_seed(0), mechanism.low.shape
        fractions = torch.rand(MARGIN_PROFILE_COUNT, *shape, generator=generator)
        self.perturbations = (
            1e-5 * (mechanism.high - mechanism.low) * (2 * fractions[:PERTURBATION_COUNT] - 1)
        )
        random_bids = torch.lerp(mechanism.low, mechanism.high, fractions)
        margins = self._measure_margins(torch.cat([random_bids, generate_probe_bids(mechanism)]))
        self.global_margin = max(get_rounding_tolerance(mechanism), float(margins.max()))

    def compute_row_margins(self, profiles: Tensor, misreports: Tensor, bidder: int) -> Floats:
        """Return a margin per profile (rows,): either bid may be an ill-conditioned point."""
        bid_pairs = torch.stack([profiles, profiles], 1)
        bid_pairs[:, 1, bidder] = misreports
        bids = (bid_pairs[:, :, None] + self.perturbations).clamp(self.mechanism.low, self.mechanism.high)
        margins = self._measure_margins(bids.flatten(0, 2)).reshape(len(profiles), -1).max(1)
        return np.maximum(self.global_margin, margins)

    @torch.no_grad()
    def _measure_margins(self, bids: Tensor) -> Floats:
        output_pairs = zip(
            self.mechanism.compute_outcome(bids),
            self.float64_mechanism.compute_outcome(bids.double()),
            strict=True,
        )
        allocation, payments = ((rounded - exact).abs() for rounded, exact in output_pairs)
        return SAFETY_FACTOR * ((self.float64_mechanism.high * allocation).sum(2) + payments).amax(1).numpy()


@dataclass(kw_only=True)
class RegretProver(RegretCertifier):
    """The base of certifiers that prove upper bounds. `seconds` is the timeout per profile and bidder."""

    gap: float | None = None
    seconds: float = 60.0

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive("certifier.seconds", self.seconds)
        if self.gap is not None:
            require_positive("certifier.gap", self.gap)

    @abstractmethod
    def create_solver(self, mechanism: Mechanism, gap: float) -> RegretSolver:
        """Return a thread-safe solver that stops once its lower and upper bounds are within `gap`."""

    def check_graph(self, graph: ComputationGraph) -> None:
        """Raise `InputError` for operations that can be traced but that the solver does not support."""

    def get_target_gap(self, mechanism: Mechanism) -> float:
        """Return the largest difference between upper and lower bound that counts as closed."""
        return self.gap or max(DEFAULT_GAP * mechanism.shape.width, 10 * get_rounding_tolerance(mechanism))

    def get_solver_gap(self, margin: RoundingMargin) -> float:
        """Return the solver's gap: the target gap minus the effect of rounding on both bounds."""
        gap = self.get_target_gap(margin.mechanism)
        return max(gap - 2.5 * margin.global_margin, gap / 10)

    def check_mechanism(self, mechanism: Mechanism, setting: AuctionSetting) -> None:
        require_input(
            not mechanism.is_truthful, "this mechanism is strategyproof by construction; use certifier=audit"
        )
        require_input(
            mechanism.shape.good_count <= MAX_GOODS,
            f"regret can be proved for at most {MAX_GOODS} goods per bid, not "
            f"{mechanism.shape.good_count}; use certifier=audit",
        )
        min_gap = 4 * get_rounding_tolerance(mechanism)
        require_input(
            self.get_target_gap(mechanism) >= min_gap,
            f"certifier.gap must be at least {format_upper_bound(min_gap, 2)} here, since the mechanism runs "
            "in float32",
        )
        with _report_untraceable():
            build_gain_graph(mechanism, 0)  # First, because its errors name a source line.
        super().check_mechanism(mechanism, setting)
        self.verify_trace(mechanism)

    def verify_trace(self, mechanism: Mechanism) -> None:
        """Raise `InputError` unless the solver supports the trace, and the trace matches the module."""
        with _report_untraceable():
            self.check_graph(build_verified_graph(mechanism))

    def certify_regret(
        self,
        mechanism: Mechanism,
        profiles: ValueProfiles,
        max_regret: float | None,
        context: ExecutionContext,
    ) -> tuple[RegretSummary, pd.DataFrame]:
        regret, table = super().certify_regret(mechanism, profiles, max_regret, context)
        max_margin = float(table["allowance"].max())
        return replace(regret, target_gap=self.get_target_gap(mechanism), rounding_margin=max_margin), table

    def create_regret_evaluator(self, mechanism: Mechanism) -> RegretEvaluator:
        self.verify_trace(mechanism)
        margin, gap = RoundingMargin(mechanism), self.get_target_gap(mechanism)
        solve_profile = self.create_solver(mechanism, self.get_solver_gap(margin))

        @torch.no_grad()
        def evaluate_regret(profiles: Tensor, bidder: int) -> Columns:
            bids, exact_bounds, timestamps = [], [], [time.thread_time()]
            for profile in profiles.double().numpy():
                misreport, exact_bound = solve_profile(profile, bidder)
                bids.append(misreport)
                exact_bounds.append(exact_bound)
                timestamps.append(time.thread_time())
            lower_bounds, misreports = replay_misreports(mechanism, profiles, bidder, np.array(bids))
            margins = margin.compute_row_margins(profiles, misreports, bidder)
            if (is_open := ~(exact_bounds + margins - lower_bounds <= gap)).any():
                # A solver that reached a limit may have no good misreport, or none at all.
                audit_result = find_best_misreports(
                    mechanism, profiles[torch.from_numpy(is_open)], bidder, seed=self.seed
                )
                is_better = audit_result.regret_lower_bound.numpy() > lower_bounds[is_open]
                rows = np.flatnonzero(is_open)[is_better]
                lower_bounds[rows] = audit_result.regret_lower_bound.numpy()[is_better]
                misreports[torch.from_numpy(rows)] = audit_result.bids[torch.from_numpy(is_better)]
                margins = margin.compute_row_margins(profiles, misreports, bidder)
            upper_bounds = exact_bounds + margins
            require_consistent_bounds(lower_bounds, upper_bounds)
            return {
                "found": lower_bounds,
                "misreport": misreports.numpy(),
                "bound": upper_bounds,
                "open": ~(upper_bounds - lower_bounds <= gap),
                "allowance": margins,
                "seconds": np.diff(timestamps) + (time.thread_time() - timestamps[-1]) / len(profiles),
            }

        return evaluate_regret

    def _evaluate_profiles(
        self, mechanism: Mechanism, profiles: ValueProfiles, context: ExecutionContext
    ) -> Columns:
        """Add the `empirical` column. Gradient ascent needs far larger batches than a proof."""
        columns = super()._evaluate_profiles(mechanism, profiles, context)
        batch_size, bidders = mechanism.batch_size // 4, columns["bidder"]
        by_bidder = [np.flatnonzero(bidders == bidder) for bidder in np.unique(bidders)]
        batches = [
            rows[start : start + batch_size]
            for rows in by_bidder
            for start in range(0, len(rows), batch_size)
        ]

        format_1_gains = read_format_1_ascent_gains(context.store)

        def run_ascent(batch_index: int) -> Columns:
            rows, stored_gains = batches[batch_index], format_1_gains.get(batch_index)
            # Format 1 stored no bids, which are needed only where ascent beats the solver.
            if stored_gains is not None and np.all(stored_gains <= columns["found"][rows]):
                return {"found": np.array(stored_gains), "misreport": columns["misreport"][rows]}
            values = torch.tensor(profiles.values[columns["profile"][rows]], dtype=torch.float32)
            gains, bids = find_gradient_misreports(mechanism, values, int(bidders[rows[0]]))
            return {"found": gains.numpy(), "misreport": bids.numpy()}

        ascent = map_checkpointed("gradient", list(map(len, batches)), run_ascent, context)
        is_better = ascent["found"] > columns["found"]
        lower_bounds = np.where(is_better, ascent["found"], columns["found"])
        require_consistent_bounds(lower_bounds, columns["bound"])
        return columns | {
            "found": lower_bounds,
            "misreport": np.where(is_better[:, None], ascent["misreport"], columns["misreport"]),
            "open": ~(columns["bound"] - lower_bounds <= self.get_target_gap(mechanism)),
            "empirical": ascent["found"],
        }


@contextmanager
def _report_untraceable() -> Iterator[None]:
    try:
        yield
    except UntraceableError as error:
        raise InputError(f"no bound can be proved: the mechanism {error}; use certifier=audit") from error


@torch.no_grad()
def replay_misreports(
    mechanism: Mechanism, profiles: Tensor, bidder: int, bids: Floats
) -> tuple[Floats, Tensor]:
    """Return the gains (rows,) of `bids` (rows, goods) in `mechanism`, and the float32 bids evaluated."""
    objective = MisreportUtility(mechanism, profiles, bidder)
    gains, misreports = objective.replay_bids(objective.project_bids(torch.tensor(bids, dtype=torch.float32)))
    return gains.double().numpy(), misreports


def require_consistent_bounds(lower_bounds: Floats, upper_bounds: Floats) -> None:
    """Raise `EmdError` if a replayed gain exceeds its proved upper bound."""
    if not np.all(lower_bounds <= upper_bounds):
        raise EmdError(
            "a misreport gains more than its bound, so the mechanism does not compute what its trace shows; "
            "use certifier=audit"
        )
