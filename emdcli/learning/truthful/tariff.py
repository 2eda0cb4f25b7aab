"""Learning exactly truthful auctions for additive bidders at any size: `search=tariff`.

The search trains models with 1, 2, ... tariffs until one more does not help on validation profiles. It then
alternates pruning, splitting and training the best model's regimes, and compares the result with VCG and
item-wise and bundled Myerson.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from emdcli.learning.results import TrainingResult
from emdcli.learning.truthful.tariff_baselines import fit_baselines
from emdcli.learning.truthful.tariff_regimes import (
    TariffModel,
    count_regimes,
    initialise_model,
    list_regimes,
    prune_regimes,
    split_regimes,
)
from emdcli.learning.truthful.tariff_samples import ProfilePool, ValueScales, draw_samples
from emdcli.learning.truthful.tariff_trainer import Schedule, TariffTrainer
from emdcli.mechanisms.auction_setting import AuctionSetting, AuctionShape
from emdcli.mechanisms.base import Mechanism
from emdcli.mechanisms.truthful.tariff import Rule, TariffAuction
from emdcli.mechanisms.truthful.tariff_tables import build_worked_auction
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import require_at_least, require_input
from emdcli.runtime.random_streams import RandomStream

MAX_TARIFFS = 6
"""The most tariffs that the search tries by itself."""
DEFAULT_MAX_REGIMES, DEFAULT_MAX_RESERVES = 256, 2**16
"""An auction costs time proportional to its reserve count: regimes × bidders × items."""
MAX_RESERVES = 2**21
MAX_SPLIT_RESERVES = 2**14
"""Splitting gains about 0.1%, so by default it does not make an auction costlier than this."""
SPLIT_COUNT = 6
STRUCTURE_PROFILES = 4096
"""Profiles on which regimes are pruned and split."""

INITIAL_SCHEDULE = Schedule(1.5, 0.5, learning_rates=(0.03, 0.005), smoothing=(0.15, 0.06))
ROUND_SCHEDULE = Schedule(1, 1, learning_rates=(0.015, 0.005), smoothing=(0.08, 0.06))
FINAL_SCHEDULE = Schedule(2, 3, learning_rates=(0.01, 0.0005), smoothing=(0.06, 0.025))
DISCRETE_SMOOTHING = 0.25
"""Scales the smoothing of every schedule for discrete values, whose bias is O(ε) and not O(ε²)."""
DISCRETE_SCHEDULE = Schedule(3, 0.5, learning_rates=(0.005, 1e-5), smoothing=(0.025, 1e-4))
"""Smoothing keeps a reserve at a relative distance ε below a mass point, so this anneals it to almost 0."""


@dataclass(frozen=True, kw_only=True)
class TariffResult(TrainingResult):
    """The counts are None if a baseline was returned."""

    rule_name: str
    tariff_count: int | None
    """The K that the regimes started from."""
    regime_count: int | None

    def to_summary(self) -> dict[str, Any]:
        counts = {"tariff_count": self.tariff_count, "regime_count": self.regime_count}
        return super().to_summary() | {"tariff": {"rule": self.rule_name} | counts}


@dataclass(kw_only=True)
class TariffSearch:
    """Trains a `TariffAuction`. It runs on one CPU core, and its result depends only on the seed."""

    pipeline_id: ClassVar[str] = "auction"

    tariff_count: int | None = None
    """K. If set, regimes are not split, so each is one assignment of the K tariffs to the bidders."""
    max_regimes: int | None = None
    """If Kⁿ is larger, only as many bidders as fit may leave a default tariff. None chooses by size."""
    rounds: int = 10
    """Rounds of pruning, splitting and training."""
    steps: int = 200
    """Gradient steps per round; the other stages take fixed multiples of it."""

    def __post_init__(self) -> None:
        for key in ("tariff_count", "max_regimes"):
            if getattr(self, key) is not None:
                require_at_least(f"search.{key}", getattr(self, key), 1)
        require_at_least("search.rounds", self.rounds, 0)
        require_at_least("search.steps", self.steps, 1)

    def build_mechanism(self, setting: AuctionSetting, context: ExecutionContext) -> Mechanism:
        """VCG as a `TariffAuction`. Raises `InputError` for other demands or too many regimes."""
        mechanism = TariffAuction(setting.shape)
        self.compute_regime_limit(setting.shape)
        return mechanism

    def fit_mechanism(
        self, mechanism: Mechanism, setting: AuctionSetting, context: ExecutionContext
    ) -> TariffResult:
        """Give `mechanism` the rule with the highest validation objective.

        Returns:
            The tables of `build_rule_tables`, `worked_auction`, and `candidates`. The validation objectives
            in the last were used for selection, so they are not estimates of the result's revenue.
        """
        assert isinstance(mechanism, TariffAuction)
        run = _SearchRun(self, setting, context)
        # VCG maximises welfare alone.
        trained = [run.refine_model(run.select_model())] if run.objective.revenue_weight else []
        baselines = [
            run.validate_rule(name, rule)
            for name, rule in fit_baselines(run.samples, setting.item_values).items()
        ]
        # A baseline wins a tie, being simpler.
        best = max([*baselines, *trained], key=lambda candidate: candidate.objectives.mean())
        mechanism.set_rule(best.rule_name, best.rule)
        mechanism.eval()
        tables = {
            "worked_auction": build_worked_auction(
                best.rule, setting.shape.low, run.choose_example_bids(best)
            ),
            "candidates": pd.DataFrame(run.records),
        }
        return TariffResult(
            rule_name=best.rule_name,
            tariff_count=best.tariff_count,
            regime_count=len(best.model.orbits) if best.model else None,
            tables=mechanism.build_rule_tables() | tables,
        )

    def compute_regime_limit(self, shape: AuctionShape) -> int:
        """The most regimes in a model. Raises `InputError` for too large an option."""
        bid_count, hard_limit = shape.low.size, MAX_RESERVES // shape.low.size
        required = count_regimes(shape.bidder_count, self.tariff_count or 1, max_deviations=1)
        limit = self.max_regimes
        if limit is None:
            limit = min(DEFAULT_MAX_REGIMES, DEFAULT_MAX_RESERVES // bid_count)
            if (shape.bidder_count + 1) * bid_count <= 4 * DEFAULT_MAX_RESERVES:
                limit = max(limit, shape.bidder_count + 1)
            limit = min(max(limit, required), hard_limit)
        require_input(
            limit <= hard_limit,
            f"search.max_regimes must be at most {hard_limit:,} for {bid_count:,} bids; got {limit:,}",
        )
        require_input(
            required <= limit,
            f"search.tariff_count={self.tariff_count} needs at least {required:,} regimes for "
            f"{shape.bidder_count} bidders, and the limit is {limit:,}: lower search.tariff_count",
        )
        return limit


@dataclass(frozen=True, eq=False)
class _Candidate:
    rule_name: str
    rule: Rule
    objectives: Floats
    """One per validation profile."""
    model: TariffModel | None = None
    tariff_count: int | None = None

    def is_better_than(self, simpler: _Candidate | None) -> bool:
        """Whether the paired gain exceeds its standard error (the one-standard-error rule)."""
        if simpler is None:
            return True
        gains = self.objectives - simpler.objectives
        return bool(gains.mean() > gains.std() / math.sqrt(len(gains)))


class _SearchRun:
    """One call of `fit_mechanism`. A resumed run replays it, reading each stage from its checkpoint."""

    def __init__(self, search: TariffSearch, setting: AuctionSetting, context: ExecutionContext) -> None:
        self.search, self.context = search, context
        self.values, self.lowest_bids = setting.item_values, setting.shape.low
        self.samples = draw_samples(setting, context.seed)
        self.structure_profiles = self.samples.training[:STRUCTURE_PROFILES]
        self.regime_limit = search.compute_regime_limit(setting.shape)
        self.objective, pool = setting.objective_weights, ProfilePool(self.samples)
        self.trainer = TariffTrainer(pool, self.lowest_bids, self.objective.welfare_weight, search.steps)
        self.stage_indices = itertools.count()
        self.records: list[dict[str, object]] = []

    def select_model(self) -> _Candidate:
        """Choose the number of tariffs, and whether bidders and items share parameters."""
        best, values = None, self.values
        is_discrete = values.get_atoms(0, 0) is not None
        bidder_options, item_options = {values.symmetric_bidders}, {values.symmetric_items}
        if self.samples.from_file:  # Few rows may not support a parameter per bidder or item.
            bidder_options, item_options = bidder_options | {True}, item_options | {True}
        if is_discrete and len(self.lowest_bids) > 1:  # Unequal reserves can exploit frequent ties.
            bidder_options.add(False)
        for share_bidders, share_items in sorted(
            itertools.product(bidder_options, item_options), reverse=True
        ):
            scales = ValueScales.from_profiles(
                self.samples.training, share_bidders, share_items, self.objective.welfare_weight
            )
            if is_discrete:
                scales = replace(scales, relative_spread=DISCRETE_SMOOTHING * scales.relative_spread)
            candidate = self._select_tariff_count(share_bidders, scales)
            best = candidate if candidate.is_better_than(best) else best
        assert best is not None
        return best

    def _select_tariff_count(self, share_bidders: bool, scales: ValueScales) -> _Candidate:
        best, fixed_count = None, self.search.tariff_count
        for tariff_count in [fixed_count] if fixed_count else range(1, MAX_TARIFFS + 1):
            for tariffs in self._list_regime_sets(tariff_count):
                model = initialise_model(tariffs, share_bidders, scales, self.structure_profiles)
                candidate = self._validate_model(self._train_model(model, INITIAL_SCHEDULE), tariff_count)
                best = candidate if candidate.is_better_than(best) else best
            # Two tariffs can miss a gain that three find, so three are always tried.
            if best and best.tariff_count != tariff_count and tariff_count >= 3:
                break
        assert best is not None
        return best

    def _list_regime_sets(self, tariff_count: int) -> Iterator[Ints]:
        """All Kⁿ regimes if they fit; otherwise those nearest to the first tariff, and to the last."""
        bidder_count, deviations = len(self.lowest_bids), 0
        while (
            deviations < bidder_count
            and count_regimes(bidder_count, tariff_count, deviations + 1) <= self.regime_limit
        ):
            deviations += 1
        if deviations > 0:
            for default_tariff in [0] if deviations == bidder_count else [0, tariff_count - 1]:
                yield list_regimes(bidder_count, tariff_count, deviations, default_tariff)

    def refine_model(self, initial: _Candidate) -> _Candidate:
        """Prune, split and train further. With a file, which can be overfitted, every stage is validated."""
        assert initial.model is not None and initial.tariff_count is not None
        best, model, profiles = initial, initial.model, self.structure_profiles
        split_limit = self.search.max_regimes or min(
            self.regime_limit, MAX_SPLIT_RESERVES // self.lowest_bids.size
        )
        for round_index in range(self.search.rounds):
            model = prune_regimes(model, profiles, self.lowest_bids)
            if self.search.tariff_count is None:
                rng = (
                    RandomStream(self.context.seed)
                    .create_substream(3, round_index)
                    .take_slice(1)
                    .create_rng()
                )
                model = split_regimes(model, profiles, SPLIT_COUNT, split_limit, rng)
            model = self._train_model(model, ROUND_SCHEDULE)
            if self.samples.from_file:
                candidate = self._validate_model(model, initial.tariff_count)
                best = candidate if candidate.is_better_than(best) else best
        if self.samples.from_file and best.model:
            model = best.model
        finished = [best] if self.samples.from_file else []
        for schedule in [FINAL_SCHEDULE] if self.values.continuous else [FINAL_SCHEDULE, DISCRETE_SCHEDULE]:
            model = self._train_model(prune_regimes(model, profiles, self.lowest_bids), schedule)
            finished.append(self._validate_model(model, initial.tariff_count))
        return max(finished, key=lambda candidate: candidate.objectives.mean())

    def _train_model(self, model: TariffModel, schedule: Schedule) -> TariffModel:
        return self.trainer.train_model(model, schedule, self.context, next(self.stage_indices))

    def _validate_model(self, model: TariffModel, tariff_count: int) -> _Candidate:
        candidate = self.validate_rule("tariff", model.rule)
        self.records[-1] |= {
            "tariff_count": tariff_count,
            "regime_count": len(model.orbits),
            "share_bidders": model.share_bidders,
            "share_items": len(model.scales.margins) == 1,
        }
        return replace(candidate, model=model, tariff_count=tariff_count)

    def validate_rule(self, rule_name: str, rule: Rule) -> _Candidate:
        """Evaluate the exact, unsmoothed objective on the validation profiles, and record its mean."""
        outcomes = rule.compute_outcomes(self.samples.validation, self.lowest_bids)
        objectives = outcomes.payments.sum(1)
        if self.objective.welfare_weight:
            objectives = self.objective.combine_terms(
                objectives, outcomes.compute_welfare(self.samples.validation)
            )
        self.records.append({"rule": rule_name, "validation_objective": objectives.mean()})
        return _Candidate(rule_name, rule, objectives)

    def choose_example_bids(self, candidate: _Candidate) -> Floats:
        """A profile with an upper-quartile objective, rounded for display. It is never a row of a file."""
        profiles, objectives = self.samples.validation, candidate.objectives
        if self.samples.from_file:
            rng = RandomStream(self.context.seed).create_substream(4).take_slice(1).create_rng()
            profiles = rng.uniform(0, 2, (64, *self.lowest_bids.shape)) * profiles.mean(0)
            objectives = candidate.rule.compute_outcomes(profiles, self.lowest_bids).payments.sum(1)
        bids = profiles[objectives.argsort()[3 * len(objectives) // 4]]
        decimals = 2 - math.ceil(math.log10((self.values.high - self.lowest_bids).max()))
        return np.maximum(bids.round(decimals), self.lowest_bids)
