"""The Bayesian game of a mechanism: bid profiles, bid functions, and outcomes averaged over opponents."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.mechanisms.base import Mechanism, compute_utilities
from emdcli.runtime.errors import EmdError
from emdcli.runtime.random_streams import RandomStream

BASE_EVALUATION_COUNT = 1_500_000
MAX_POOL_VALUE_COUNT = 2**19
MIN_POOL_SIZE = 4096


class BidProfiles(NamedTuple):
    bids: Tensor
    """(profiles, bidders, goods). The mechanism receives the lowest bid for a bidder that abstains."""
    is_participating: Tensor
    """(profiles, bidders). A bidder that abstains receives nothing and pays nothing."""

    @classmethod
    def from_bids(cls, bids: Tensor) -> BidProfiles:
        """Return profiles in which no bidder abstains."""
        return cls(bids, torch.ones_like(bids[..., 0], dtype=torch.bool))


type BidFunction = Callable[[Tensor], BidProfiles]
"""Maps values (profiles, bidders, goods) to bids, each from its own bidder's values only. Thread-safe."""


class Solution(NamedTuple):
    """A solver's bid functions."""

    bid_function: BidFunction
    coarse_bid_function: BidFunction
    """The result before the solver's last stage, for the convergence test."""
    max_sample_count: int
    """The number of profiles at which `bid_function` can be evaluated within the budget."""
    budget_factor: int = 1
    """Multiplies the evaluations that measure the utility loss, for rules with a high variance."""


@dataclass(frozen=True, kw_only=True)
class BayesianGame:
    """A mechanism, on the device of its tensors, whose bidders have independent private values."""

    mechanism: Mechanism
    setting: AuctionSetting
    seed: int = 0
    budget_fraction: float = 1.0
    """Scales the sample counts and step counts of the solvers and of the deviation search; in (0, 1]."""

    @property
    def device(self) -> torch.device:
        return self.mechanism.low.device

    @property
    def bidder_count(self) -> int:
        return self.mechanism.shape.bidder_count

    @property
    def widths(self) -> Tensor:
        """(bidders, goods): the length of each bid's range."""
        return self.mechanism.high - self.mechanism.low

    @property
    def evaluation_budget(self) -> int:
        """The mechanism evaluations of one solve. Larger profiles cost more, so they get fewer."""
        return round(self.budget_fraction * BASE_EVALUATION_COUNT / math.sqrt(self.mechanism.low.numel()))

    @property
    def pool_size(self) -> int:
        """The number of profiles from which opponents are drawn."""
        return max(
            MIN_POOL_SIZE, int(self.budget_fraction * MAX_POOL_VALUE_COUNT / self.mechanism.low.numel())
        )

    def create_stream(self, *path: int, held_out: bool) -> RandomStream:
        """Return a stream that is independent of those of the audit and of truthful revenue."""
        return RandomStream(self.seed, (2, *path), held_out)

    def create_generator(self, *path: int) -> torch.Generator:
        """Return a generator on `device`, so that sampling needs no transfer from the host."""
        seed = self.create_stream(0, *path, held_out=False).take_slice(1).seed
        return torch.Generator(self.device).manual_seed(seed)

    def sample_training_values(self) -> Tensor:
        """Return the solvers' values (pool_size, bidders, goods); none is held out."""
        rng = self.create_stream(1, held_out=False).take_slice(1).create_rng()
        return self._convert_values(self.setting.sample_training_profiles(rng, self.pool_size))

    def draw_held_out_values(self, stream_index: int, count: int, start: int = 0) -> Tensor:
        """Return held-out values (count, bidders, goods)."""
        draws = self.create_stream(stream_index, held_out=True).take_slice(count, start)
        return self._convert_values(self.setting.draw_profiles(draws))

    def cap_sample_count(self, requested_count: int) -> int:
        """Return `requested_count`, or the number of held-out profiles if that is smaller."""
        return min(requested_count, self.setting.item_values.count_available_samples(True) or requested_count)

    def project_bids(self, bids: Tensor, bidder: int | slice = slice(None)) -> Tensor:
        """Clamp `bids` to the range of `bidder`; by default they are profiles (..., bidders, goods)."""
        return bids.clamp(self.mechanism.low[bidder], self.mechanism.high[bidder])

    def compute_interim_outcomes(self, bidder: int, bids: Tensor, opponents: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean allocation (rows, goods) and payment (rows,) of `bidder`'s `bids` (rows, goods).

        `opponents` holds bid profiles (rows, samples, bidders, goods); its first dimension may be 1.
        """
        evaluator, outcomes = self.mechanism.create_deviation_evaluator(), []
        for arguments in self._split_deviations(bidder, opponents, bids):
            outcomes.append(_average_opponents(evaluator.compute_outcomes(*arguments), opponents))
        means = torch.cat(outcomes)
        return means[:, :-1], means[:, -1]

    def compute_interim_utilities(
        self, bidder: int, values: Tensor, bids: Tensor, opponents: Tensor
    ) -> Tensor:
        """Return the utilities (rows,) of `values` (rows, goods) under `compute_interim_outcomes`."""
        return compute_utilities(values, *self.compute_interim_outcomes(bidder, bids, opponents))

    def compute_utility_gradients(
        self, bidder: int, values: Tensor, bids: Tensor, opponents: Tensor
    ) -> Tensor:
        """Return the gradients (rows, goods) of `compute_interim_utilities` with respect to `bids`.

        Raises:
            EmdError: the mechanism has no gradient in the bids.
        """
        evaluator, gradients = self.mechanism.create_deviation_evaluator(), []
        for arguments in self._split_deviations(bidder, opponents, bids, values):
            if (gradient := evaluator.compute_gradient(*arguments)[1]) is None:
                raise EmdError("the mechanism has no gradient in the bids")
            gradients.append(_average_opponents(gradient, opponents))
        return torch.cat(gradients).nan_to_num(0.0, 0.0, 0.0)

    def _split_deviations(self, bidder: int, opponents: Tensor, *columns: Tensor) -> Iterator[list[Tensor]]:
        """Yield batches of `DeviationEvaluator` arguments, with one group per row and sample of opponents."""
        sample_count, opponents = opponents.shape[1], opponents.expand(len(columns[0]), -1, -1, -1)
        row_count = max(1, self.mechanism.device_batch_size // sample_count)
        for start in range(0, len(opponents), row_count):
            rows = slice(start, start + row_count)
            profiles = opponents[rows].flatten(0, 1)
            bidders = torch.full((len(profiles),), bidder, device=self.device)
            repeated = (column[rows, None].repeat_interleave(sample_count, 0) for column in columns)
            yield [profiles, bidders, *repeated]

    def is_differentiable(self) -> bool:
        """Return whether autograd gives a gradient. For a discontinuous rule that gradient is biased."""
        profiles = ((self.mechanism.low + self.mechanism.high) / 2).expand(2, 2, -1, -1)
        try:
            self.compute_utility_gradients(0, profiles[0, :, 0], profiles[0, :, 0], profiles)
        except RuntimeError, EmdError:
            return False
        return True

    def _convert_values(self, values: object) -> Tensor:
        return torch.as_tensor(values, dtype=torch.float32).to(self.device)


def _average_opponents(results: Tensor, opponents: Tensor) -> Tensor:
    """Return the means (rows, columns) of `results` (rows × samples, 1, columns)."""
    return results.reshape(-1, opponents.shape[1], results.shape[2]).mean(1)


def sample_rows(pool: Tensor, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
    """Return rows of `pool`, drawn with replacement, with the leading dimensions `shape`."""
    return pool[torch.randint(len(pool), shape, generator=generator, device=pool.device)]
