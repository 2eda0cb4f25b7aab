"""The base class of auction certifiers. A subclass supplies the evaluator of one bidder's regret."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from emdcli.certification.baselines import compute_baselines, select_optimum
from emdcli.certification.batches import Columns, map_checkpointed
from emdcli.certification.equilibrium_results import EquilibriumRevenue
from emdcli.certification.expectation_bounds import compute_expectation_bound, compute_regret_interval
from emdcli.certification.output_ranges import derive_outcome_ranges
from emdcli.certification.regret.equilibrium_revenue.game import BayesianGame
from emdcli.certification.regret.equilibrium_revenue.guarantee_text import CORRELATED_REASON, DISABLED_REASON
from emdcli.certification.regret.equilibrium_revenue.measurement import (
    has_independent_bidders,
    measure_equilibrium_revenue,
)
from emdcli.certification.regret.guarantee_text import describe_guarantees, describe_warnings
from emdcli.certification.regret.tables import build_regret_table, summarize_regret
from emdcli.certification.results import RegretCertificate, RegretSummary
from emdcli.certification.truthful_metrics import compute_checked_outcome, measure_truthful_metrics
from emdcli.data.value_profiles import ValueProfiles, read_profiles
from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.mechanisms.base import Mechanism
from emdcli.mechanisms.neural.module_adapter import ModuleAdapter
from emdcli.mechanisms.placement import place_mechanism
from emdcli.mechanisms.truthful.deterministic import DeterministicAuction
from emdcli.runtime.arrays import Floats
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import require_at_least, require_input, require_probability
from emdcli.runtime.random_streams import RandomStream
from emdcli.statistics.intervals import Interval, Range
from emdcli.verification.probes import compute_fingerprint, require_pure_function, require_unchanged

MAX_TABLE_CELLS = 20_000_000
MAX_REVENUE_SAMPLES = 10**9
TRUTHFUL_AUDIT_COST, MIN_TRUTHFUL_SAMPLES = 10**6, 2
"""An audit costs about profiles × bids². For a `DeterministicAuction` it only checks the code."""

type RegretEvaluator = Callable[[Tensor, int], Columns]
"""Maps float32 profiles (rows, bidders, goods) and a bidder to columns. Must be thread-safe.

The columns are `found` (rows,), a lower bound on regret, and `misreport` (rows, goods), which attains it. A
prover adds the upper `bound`, and `open`, which is true where the gap did not close. `seconds` defaults to
the call's CPU time per row. Other columns are appended to the table.
"""


@dataclass(kw_only=True)
class RegretCertifier(ABC):
    """The base of auction certifiers. Fields are the `certifier.*` keys; invalid ones raise `InputError`."""

    default_sample_count: ClassVar[int] = 1000
    supports_gpu: ClassVar[bool] = False
    """Whether the evaluator accepts a mechanism on a GPU. Its profiles are always on the CPU."""
    samples: int | None = None
    """None is `default_sample_count`, or every row of `profiles`."""
    revenue_samples: int = 500_000
    seed: int = 0
    profiles: str | None = None
    delta: float = 0.05
    equilibrium: bool = True

    def __post_init__(self) -> None:
        if self.samples is not None:
            require_at_least("certifier.samples", self.samples, 1)
        require_input(
            1 <= self.revenue_samples <= MAX_REVENUE_SAMPLES,
            f"certifier.revenue_samples must be from 1 to {MAX_REVENUE_SAMPLES:,}",
        )
        require_at_least("certifier.seed", self.seed, 0)
        require_probability("certifier.delta", self.delta)

    @abstractmethod
    def create_regret_evaluator(self, mechanism: Mechanism) -> RegretEvaluator:
        """Return the evaluator for `mechanism`, after any setup that all profiles share."""

    def get_batch_size(self, mechanism: Mechanism) -> int:
        """Return the number of profiles per evaluator call, which is also the checkpoint interval."""
        return max(8, mechanism.batch_size // 16)

    def check_mechanism(self, mechanism: Mechanism, setting: AuctionSetting) -> None:
        """Raise `InputError` if the profiles are invalid, or `mechanism` is not a pure function."""
        self._load_profiles(mechanism, setting)
        if isinstance(mechanism, ModuleAdapter):
            require_pure_function(mechanism)

    def certify_mechanism(
        self, mechanism: Mechanism, setting: AuctionSetting, context: ExecutionContext
    ) -> RegretCertificate:
        """Measure revenue, regret, IR violation and unfairness on held-out profiles of `setting`.

        Raises `EmdError` if an allocation is infeasible, and `InputError` if `mechanism` keeps state.
        """
        profiles, fingerprint = self._load_profiles(mechanism, setting), None
        if self._get_checkpoint_name(context) == "regret_subset":
            rows = slice(self.samples)
            profiles = ValueProfiles(
                profiles.values[rows], None if profiles.bidder is None else profiles.bidder[rows]
            )
        if isinstance(mechanism, ModuleAdapter):
            require_pure_function(mechanism)
            fingerprint = compute_fingerprint(mechanism)
        ranges = derive_outcome_ranges(mechanism)
        stream = RandomStream(self.seed, (1,), held_out=True)
        sample_count = _cap_sample_count(setting, self.revenue_samples)
        metrics = measure_truthful_metrics(
            mechanism, ranges, setting, stream, sample_count, self.delta, context
        )
        regret, table = self.certify_regret(
            mechanism, profiles, ranges.max_regret if ranges else None, context
        )
        equilibrium_revenue, omission_reason = self._measure_equilibrium_revenue(
            mechanism, setting, metrics.revenue, ranges.revenue if ranges else None, context
        )
        if fingerprint is not None:
            require_unchanged(mechanism, fingerprint)
        baselines = compute_baselines(setting, stream.take_slice(sample_count), self.delta)
        certificate = RegretCertificate(
            revenue=metrics.revenue,
            revenue_sample_count=sample_count,
            welfare=metrics.welfare,
            equilibrium_revenue=equilibrium_revenue,
            equilibrium_omission_reason=omission_reason,
            ir_violation=metrics.ir_violation,
            unfairness=metrics.unfairness,
            regret=regret,
            baselines=baselines,
            optimum=select_optimum(setting, mechanism, baselines),
            share_above_cap=setting.item_values.share_above_cap,
            delta=self.delta,
            is_truthful=mechanism.is_truthful,
            is_clamped=mechanism.is_clamped,
            has_outcome_ranges=ranges is not None,
            tables={"regret": table},
        )
        return replace(
            certificate,
            guarantees=describe_guarantees(certificate, setting.item_values.caveats),
            warnings=describe_warnings(certificate),
        )

    def _measure_equilibrium_revenue(
        self,
        mechanism: Mechanism,
        setting: AuctionSetting,
        truthful_revenue: Interval,
        revenue_range: Range | None,
        context: ExecutionContext,
    ) -> tuple[EquilibriumRevenue | None, str | None]:
        """Return the revenue in equilibrium, or None and the reason."""
        sample_count = _cap_sample_count(setting, self.revenue_samples)
        if mechanism.is_truthful:
            return EquilibriumRevenue.from_truthful_revenue(truthful_revenue, sample_count), None
        if not self.equilibrium:
            return None, DISABLED_REASON
        if not has_independent_bidders(setting):
            return None, CORRELATED_REASON
        # The cube root keeps the solver accurate when only one of the two sample counts is lowered.
        regret_fraction = min(1, (self.samples or math.inf) / self.default_sample_count)
        revenue_fraction = min(1, self.revenue_samples / RegretCertifier.revenue_samples)
        budget_fraction = math.cbrt(regret_fraction * revenue_fraction)
        game = BayesianGame(
            mechanism=mechanism, setting=setting, seed=self.seed, budget_fraction=budget_fraction
        )
        return measure_equilibrium_revenue(
            game,
            truthful_revenue,
            revenue_range,
            sample_count,
            self.delta,
            context.create_subcontext("equilibrium"),
        ), None

    def _load_profiles(self, mechanism: Mechanism, setting: AuctionSetting) -> ValueProfiles:
        shape = setting.shape
        max_count = MAX_TABLE_CELLS // (shape.bidder_count * (shape.low.size + shape.good_count + 4))
        if self.profiles is not None:
            profiles = read_profiles(self.profiles, shape.low, shape.high)
            require_input(
                len(profiles.values) <= max_count,
                f"{self.profiles} has more than {max_count:,} rows, which is the limit",
            )
            return profiles
        default_count = self.default_sample_count
        if isinstance(mechanism, DeterministicAuction):
            default_count = min(
                default_count, max(MIN_TRUTHFUL_SAMPLES, TRUTHFUL_AUDIT_COST // shape.low.size**2)
            )
        profile_count = _cap_sample_count(setting, self.samples or default_count)
        require_input(
            profile_count <= max_count,
            f"certifier.samples can be at most {max_count:,} for this setting; got {profile_count:,}",
        )
        stream = RandomStream(self.seed, (0,), held_out=True)
        return ValueProfiles(setting.draw_profiles(stream.take_slice(profile_count)), None)

    def certify_regret(
        self,
        mechanism: Mechanism,
        profiles: ValueProfiles,
        max_regret: float | None,
        context: ExecutionContext,
    ) -> tuple[RegretSummary, pd.DataFrame]:
        """Return the summary and table of regret. `max_regret` bounds every profile's regret, if known."""
        placement = place_mechanism(mechanism, context) if self.supports_gpu else nullcontext(context)
        with placement as device_context:
            columns = self._evaluate_profiles(mechanism, profiles, device_context)
        if max_regret is not None:
            max_regret = max(max_regret, float(columns["found"].max()))  # For float32 rounding.
            if "bound" in columns:
                columns["bound"] = np.fmin(columns["bound"], max_regret)
        table = build_regret_table(profiles.values, columns)
        regret = summarize_regret(table, len(profiles.values))
        if self.profiles is not None:
            return regret, table

        def average_bidders(column: str) -> Floats:
            """A profile's bidders are not independent of each other, so a profile is one sample."""
            return table[column].to_numpy(np.float64).reshape(len(profiles.values), -1).mean(1)

        interval, expected_upper_bound = Range(0.0, 0.0), None
        if not (mechanism.is_truthful and regret.max == 0):
            # Without a derived range, the largest regret found and the bids' range give only a scale.
            scale = max(regret.max, mechanism.shape.max_value) if max_regret is None else max_regret
            interval = compute_regret_interval(average_bidders("found"), scale, self.delta)
        if "bound" in columns and max_regret is not None:
            expected_upper_bound = compute_expectation_bound(average_bidders("bound"), max_regret, self.delta)
        return replace(regret, interval=interval, expected_upper_bound=expected_upper_bound), table

    def _get_checkpoint_name(self, context: ExecutionContext) -> str:
        """Format 1 evaluated every row of `profiles` and ignored `samples`; its runs resume that way."""
        is_subset = (
            self.profiles is not None
            and self.samples is not None
            and not context.store.read_records("regret")
        )
        return "regret_subset" if is_subset else "regret"

    def _evaluate_profiles(
        self, mechanism: Mechanism, profiles: ValueProfiles, context: ExecutionContext
    ) -> Columns:
        evaluate_regret, batch_size = self.create_regret_evaluator(mechanism), self.get_batch_size(mechanism)
        # Checkpoints hold the same batches on every device, but a GPU evaluates many of them in one call.
        call_size = batch_size * (mechanism.device_batch_size // mechanism.batch_size)
        rows_by_bidder = [
            np.arange(len(profiles.values))
            if profiles.bidder is None
            else np.flatnonzero(profiles.bidder == bidder)
            for bidder in range(mechanism.shape.bidder_count)
        ]
        batches = [
            (bidder, start)
            for bidder, rows in enumerate(rows_by_bidder)
            for start in range(0, len(rows), batch_size)
        ]

        @lru_cache(1)
        def evaluate_rows(bidder: int, start: int) -> Columns:
            rows = rows_by_bidder[bidder][start : start + call_size]
            keys = {"profile": rows, "bidder": np.full(len(rows), bidder)}
            return keys | _evaluate_batch(evaluate_regret, mechanism, profiles.values[rows], bidder)

        def process_batch(batch_index: int) -> Columns:
            bidder, start = batches[batch_index]
            offset = start % call_size
            columns = evaluate_rows(bidder, start - offset)
            return {name: column[offset : offset + batch_size] for name, column in columns.items()}

        batch_sizes = [min(batch_size, len(rows_by_bidder[bidder]) - start) for bidder, start in batches]
        return map_checkpointed(self._get_checkpoint_name(context), batch_sizes, process_batch, context)


def _evaluate_batch(
    evaluate_regret: RegretEvaluator, mechanism: Mechanism, values: Floats, bidder: int
) -> Columns:
    profiles = torch.tensor(values, dtype=torch.float32)
    start = time.thread_time()
    columns = evaluate_regret(profiles, bidder)
    seconds = np.full(len(values), (time.thread_time() - start) / len(values))
    misreported_profiles = profiles.clone()
    misreported_profiles[:, bidder] = torch.tensor(columns["misreport"])
    compute_checked_outcome(mechanism, torch.cat([profiles, misreported_profiles]))
    return {"seconds": seconds} | columns


def _cap_sample_count(setting: AuctionSetting, requested_count: int) -> int:
    available_count = setting.item_values.count_available_samples(held_out=True)
    return requested_count if available_count is None else min(requested_count, available_count)
