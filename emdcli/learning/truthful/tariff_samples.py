"""Training and validation profiles for the truthful searches. They never include held-out data."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.mechanisms.truthful.tariff_simd import FLOAT32_LANES
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import require_input
from emdcli.runtime.random_streams import RandomStream

POOL_VALUES = 2**20
MIN_POOL_SIZE, MAX_POOL_SIZE = 2**11, 2**14
VALIDATION_VALUES = 2**22
MAX_VALIDATION_PROFILES = 2**19
CONCENTRATION_ITEMS = 10
"""Above this many items per bidder, smoothing shrinks with the relative spread of a bundle's value."""
VALIDATION_SHARE = 0.3
"""The share of a file's training rows that is used only for validation."""


@dataclass(frozen=True)
class Samples:
    training: Floats
    """(profiles, bidders, items)"""
    validation: Floats
    """(profiles, bidders, items)"""
    independent: bool
    """Whether a profile may combine values from different rows of `training`."""
    from_file: bool


def draw_samples(setting: AuctionSetting, seed: int) -> Samples:
    """Split a file's training rows in two, or sample a distribution.

    Raises:
        InputError: The file has fewer than two training profiles.
    """
    values, bid_shape = setting.item_values, setting.shape.low.shape
    rng = RandomStream(seed).create_substream(1).take_slice(1).create_rng()
    pool_size = int(np.clip(POOL_VALUES // values.low.size, MIN_POOL_SIZE, MAX_POOL_SIZE))
    validation_count = min(VALIDATION_VALUES // values.low.size, MAX_VALIDATION_PROFILES)
    row_count = values.count_available_samples(held_out=False)
    if row_count is None:
        if values.independent and values.has_fast_quantile:
            # Stratified quantiles leave almost no sampling error in the marginals.
            levels = (np.arange(pool_size) + 0.5) / pool_size
            training = rng.permuted(
                values.compute_quantiles(levels[:, None, None] * np.ones(bid_shape)), axis=0
            )
        else:
            training = setting.sample_training_profiles(rng, validation_count)
        return Samples(
            training, setting.sample_training_profiles(rng, validation_count), values.independent, False
        )
    require_input(
        row_count >= 2,
        f"this search needs at least 2 training profiles, to train and to validate; got {row_count}: "
        "add rows to values.path or lower values.held_out",
    )
    rows = rng.permutation(setting.draw_profiles(RandomStream(seed).take_slice(row_count)))
    validation, training = np.split(rows, [min(max(1, int(VALIDATION_SHARE * row_count)), validation_count)])
    if values.independent and values.symmetric_bidders and values.symmetric_items:
        training = rng.choice(training.ravel(), (max(pool_size, len(training)), *bid_shape))
        validation = rng.choice(validation.ravel(), (validation_count, *bid_shape))
    return Samples(training, validation, values.independent, True)


class ProfilePool:
    """Training profiles in the gradient kernel's layout: one contiguous column per item and bidder.

    A SIMD block reads consecutive rows. For independent values each column starts at its own random row,
    which gives new profiles for one random number per `FLOAT32_LANES` values.
    """

    def __init__(self, samples: Samples) -> None:
        self.row_count, self.independent = len(samples.training), samples.independent
        wrapped = samples.training.take(np.arange(self.row_count + FLOAT32_LANES), axis=0, mode="wrap")
        self.columns: NDArray[np.float32] = np.ascontiguousarray(wrapped.T, np.float32)

    def draw_starts(self, rng: np.random.Generator, block_count: int) -> Ints:
        """(block_count, items, bidders): the first row that each block reads from each column."""
        shape = (block_count, *self.columns.shape[:2])
        if self.independent:
            return rng.integers(self.row_count, size=shape)
        return np.broadcast_to(rng.integers(self.row_count, size=(block_count, 1, 1)), shape).copy()


@dataclass(frozen=True)
class ValueScales:
    """Statistics of the training values, which make training independent of the currency unit."""

    monopoly_prices: Floats
    """(bidders, items or 1): the best posted price for each bidder and item alone."""
    margins: Floats
    """(items or 1,): the mean difference between the two highest values, in excess of the lowest bid."""
    relative_spread: float
    """The values' standard deviation divided by their mean, reduced where each bidder wins many items."""

    @classmethod
    def from_profiles(
        cls, profiles: Floats, symmetric_bidders: bool, symmetric_items: bool, welfare_weight: float
    ) -> ValueScales:
        descending = -np.sort(-profiles, axis=0)
        objective = descending * np.arange(1, len(profiles) + 1)[:, None, None]
        objective += welfare_weight * descending.cumsum(0)
        prices = np.take_along_axis(descending, objective.argmax(0)[None], 0)[0]
        ranked = np.sort(profiles, axis=1)
        runner_up = ranked[:, -2] if profiles.shape[1] > 1 else descending[-1, 0]
        deviations = profiles.std(0)
        # The floor applies where ties or one dominant bidder make the margin uninformative.
        margins = np.clip(
            (ranked[:, -1] - runner_up).mean(0), 0.05 * deviations.max(0), 2 * deviations.max(0)
        )
        if symmetric_bidders:
            prices = np.broadcast_to(prices.mean(0), prices.shape)
        if symmetric_items:
            prices, margins = prices.mean(1, keepdims=True), margins.mean(keepdims=True)
        mean, (_, bidder_count, item_count) = float(profiles.mean()) or 1.0, profiles.shape
        spread = float(np.clip(deviations.mean() / mean, 1e-3, 1))
        spread *= min(1.0, CONCENTRATION_ITEMS * bidder_count / item_count) ** 0.5
        return cls(prices, np.maximum(margins, 1e-6 * mean), spread)
