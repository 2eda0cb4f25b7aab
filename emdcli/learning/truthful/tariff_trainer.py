"""Stochastic gradient ascent on one tariff model, with Adam (Kingma and Ba 2015)."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from emdcli.learning.truthful.tariff_regimes import TariffModel, relabel_groups
from emdcli.learning.truthful.tariff_samples import ProfilePool
from emdcli.mechanisms.truthful.tariff_gradient import accumulate_gradient
from emdcli.mechanisms.truthful.tariff_rule import TariffRule
from emdcli.mechanisms.truthful.tariff_simd import FLOAT32_LANES
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.random_streams import RandomStream

MOMENTUM_DECAY, VARIANCE_DECAY, COUNT_DECAY = 0.9, 0.99, 0.95
STEP_SCORES = 2**24
"""The default batch evaluates this many bid scores, within the range below."""
BATCH_SIZE_RANGE = (256, 2048)
MAX_LOG_WEIGHT = 2.0
WEIGHT_RATE = 0.5
"""The step of a log weight, relative to that of a reserve in winning margins."""


@dataclass(frozen=True)
class Schedule:
    """One training stage. Each pair is a first and a last value, which are interpolated geometrically."""

    step_factor: float
    """A multiple of the trainer's `base_step_count`."""
    batch_factor: float
    """A multiple of the default batch size."""
    learning_rates: tuple[float, float]
    """In winning margins."""
    smoothing: tuple[float, float]
    """The ε of `tariff_gradient`, relative to the spread of the values."""


class GradientEstimate(NamedTuple):
    """Means over one batch of profiles. Each array has the shape of the parameter that it refers to."""

    objective: float
    """Smoothed, so it is not an estimate of the exact objective."""
    by_reserve: Floats
    by_fee: Floats
    by_log_weight: Floats
    allocation_counts: Floats
    """The items won at each reserve."""
    regime_counts: Floats
    """The share of profiles that choose each regime."""


class _SharedParameters:
    """The linear map from free parameters to changes in the reserves, fees and log weights.

    A reserve is the sum of a term for its tariff and a term for its regime, so that rarely chosen regimes
    follow the others. A fee likewise has a term for each bidder's tariff and one for the regime.
    """

    def __init__(self, model: TariffModel, item_count: int) -> None:
        scales = model.scales
        bidder_count, columns = model.tariffs.shape[1], np.arange(len(scales.margins))
        self.orbits = model.orbits
        self.tariffs = relabel_groups(model.tariffs, np.arange(bidder_count) * (not model.share_bidders))
        self.reserve_groups = relabel_groups(model.roles[..., None], columns)
        self.tariff_groups = relabel_groups(self.tariffs[..., None], columns)
        self.reserve_unit = scales.margins
        self.fee_unit = scales.margins.mean() * max(1.0, item_count / bidder_count) ** 0.5
        self.weight_unit = 0.0 if model.share_bidders else WEIGHT_RATE
        groups = (self.reserve_groups, self.tariff_groups, self.orbits, self.tariffs)
        self.boundaries = np.cumsum([int(group.max()) + 1 for group in groups])
        self.size = int(self.boundaries[-1]) + bidder_count

    def reduce_gradient(self, by_reserve: Floats, by_fee: Floats, by_log_weight: Floats) -> Floats:
        by_reserve, by_fee = (by_reserve * self.reserve_unit).ravel(), by_fee * self.fee_unit
        return np.concatenate(
            [
                np.bincount(self.reserve_groups.ravel(), by_reserve),
                np.bincount(self.tariff_groups.ravel(), by_reserve),
                np.bincount(self.orbits, by_fee),
                np.bincount(self.tariffs.ravel(), by_fee.repeat(self.tariffs.shape[1])),
                by_log_weight - by_log_weight.mean(),
            ]
        )

    def expand_step(self, step: Floats) -> tuple[Floats, Floats, Floats]:
        reserves, tariff_reserves, fees, tariff_fees, log_weights = np.split(step, self.boundaries)
        return (
            self.reserve_unit * (reserves[self.reserve_groups] + tariff_reserves[self.tariff_groups]),
            self.fee_unit * (fees[self.orbits] + tariff_fees[self.tariffs].sum(1)),
            self.weight_unit * (log_weights - log_weights.mean()),
        )


@dataclass(frozen=True)
class TariffTrainer:
    pool: ProfilePool
    lowest_bids: Floats
    welfare_weight: float
    base_step_count: int

    def train_model(
        self, model: TariffModel, schedule: Schedule, context: ExecutionContext, stage_index: int
    ) -> TariffModel:
        """A copy of `model` with a trained rule.

        `stage_index` names the random stream and the checkpoint. A resumed call returns the same rule.
        """
        rule, parameters = model.rule, _SharedParameters(model, self.lowest_bids.shape[1])
        name = f"tariff_stage_{stage_index}"
        state = context.store.load_snapshot(name) or {
            "step": np.array(0),
            "reserves": rule.reserves.copy(),
            "fees": rule.fees.copy(),
            "weights": rule.weights.copy(),
            "momentum": np.zeros(parameters.size),
            "variance": np.zeros(parameters.size),
            "allocation_counts": np.zeros_like(rule.reserves),
            "regime_counts": np.zeros_like(rule.fees),
        }
        rule = TariffRule(state["reserves"], state["fees"], state["weights"])
        step_count = math.ceil(schedule.step_factor * self.base_step_count)
        # The forward pass scores every bid once per regime, and the backward pass once per bidder.
        profile_scores = max(len(rule.fees), len(self.lowest_bids)) * self.lowest_bids.size
        batch_size = np.clip(STEP_SCORES // profile_scores, *BATCH_SIZE_RANGE)
        block_count = math.ceil(schedule.batch_factor * batch_size / FLOAT32_LANES)
        learning_rates = np.geomspace(*schedule.learning_rates, step_count)
        smoothing = model.scales.relative_spread * np.geomspace(*schedule.smoothing, step_count)
        stream, first_step = RandomStream(context.seed).create_substream(2, stage_index), int(state["step"])
        description = f"Training {len(rule.fees)} regimes"
        with context.create_progress_bar(description, step_count, "step", first_step) as progress:
            for step in range(first_step, step_count):
                starts = self.pool.draw_starts(stream.take_slice(1, step).create_rng(), block_count)
                state["step"] += 1
                self._update_rule(rule, parameters, state, starts, learning_rates[step], smoothing[step])
                progress.update()
                if context.store.is_snapshot_due() or step + 1 == step_count:
                    context.store.save_snapshot(name, state)
        return replace(model, rule=rule.normalise(self.lowest_bids))

    def estimate_gradient(self, rule: TariffRule, starts: Ints, smoothing: float) -> GradientEstimate:
        """The gradient on the profiles that `starts` selects, at ε = `smoothing` × the lowest weight."""
        arrays = rule.convert_to_kernel_arrays(self.lowest_bids)
        weights, offsets, _, fees = arrays
        sums = [np.zeros_like(array) for array in (offsets, fees, weights, offsets, fees)]
        inputs: list[Any] = [array.astype(np.float32) for array in arrays]
        inputs += [float(smoothing * weights.min()), float(self.welfare_weight)]
        total = accumulate_gradient(self.pool.columns, starts, *inputs, *sums)
        profile_count = len(starts) * FLOAT32_LANES
        by_offset, by_fee, by_weight, won, chosen = (array / profile_count for array in sums)
        by_log_weight = by_weight * weights + (by_offset * offsets).sum((0, 1))
        by_reserve = (by_offset * weights).transpose(0, 2, 1)
        won = won.transpose(0, 2, 1)
        return GradientEstimate(total / profile_count, by_reserve, by_fee, by_log_weight, won, chosen)

    def _update_rule(
        self,
        rule: TariffRule,
        parameters: _SharedParameters,
        state: dict[str, Floats],
        starts: Ints,
        learning_rate: float,
        smoothing: float,
    ) -> None:
        _, by_reserve, by_fee, by_log_weight, won, chosen = self.estimate_gradient(rule, starts, smoothing)
        # Preconditioner: a reserve step is paired with the fee step that keeps its regime's mean score.
        state["allocation_counts"] += (1 - COUNT_DECAY) * (won - state["allocation_counts"])
        state["regime_counts"] += (1 - COUNT_DECAY) * (chosen - state["regime_counts"])
        groups = parameters.reserve_groups
        regime_counts = np.broadcast_to(state["regime_counts"][:, None, None], groups.shape)
        mean_won = np.bincount(groups.ravel(), state["allocation_counts"].ravel()) / (
            np.bincount(groups.ravel(), regime_counts.ravel()) + 1e-12
        )
        coupling = mean_won[groups] * rule.weights[:, None]
        gradient = parameters.reduce_gradient(
            by_reserve - coupling * by_fee[:, None, None], by_fee, by_log_weight
        )
        gradient /= parameters.fee_unit

        state["momentum"] += (1 - MOMENTUM_DECAY) * (gradient - state["momentum"])
        state["variance"] += (1 - VARIANCE_DECAY) * (gradient**2 - state["variance"])
        momentum = state["momentum"] / (1 - MOMENTUM_DECAY ** state["step"])
        variance = state["variance"] / (1 - VARIANCE_DECAY ** state["step"])
        reserve_step, fee_step, weight_step = parameters.expand_step(
            learning_rate * momentum / (np.sqrt(variance) + 1e-6)
        )
        state["reserves"] += reserve_step
        state["fees"] += fee_step - (coupling * reserve_step).sum((1, 2))
        state["fees"] -= state["fees"].min()
        log_weights = np.log(rule.weights) + weight_step
        state["weights"][:] = np.exp(log_weights.clip(-MAX_LOG_WEIGHT, MAX_LOG_WEIGHT))
