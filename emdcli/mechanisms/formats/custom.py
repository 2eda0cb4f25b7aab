"""The user's vectorised rule, with validation of its return values."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from emdcli.mechanisms.formats.base import SealedBidRule
from emdcli.runtime.arrays import Floats
from emdcli.runtime.errors import InputError, require_input

PROBE_COUNT = 2048
BISECTION_COUNT = 60
TOLERANCE = 1e-9


class CustomRule(SealedBidRule):
    """Wraps `function(bids, theta) -> (allocation, payments)`; all three arrays are (auctions, bidders).

    Allocations must be in [0, 1] and payments in [0, `max_payment`]; else `InputError` is raised. The
    function sees an abstention as a bid of 0, and that bidder's outcome is replaced by zeros. Bids up to
    `max_bid` are probed to detect anonymity, the effective reserves and dominance of truthful bidding.
    """

    allows_overbidding = True
    is_mask_proved = False

    def __init__(
        self,
        function: Callable[[Floats, Any], Any],
        theta: tuple[Any, ...],
        bidder_count: int,
        max_bid: float,
        max_payment: float,
    ) -> None:
        super().__init__(np.zeros(bidder_count))
        self.function, self.theta, self.max_payment = function, theta, max_payment
        rng = np.random.default_rng(0)
        # The scale per auction puts probes at low bids too, however many bidders there are.
        self._probes = bids = (
            max_bid
            * rng.random((PROBE_COUNT, bidder_count))
            * np.minimum(2 * rng.random((PROBE_COUNT, 1)), 1)
        )
        self.is_anonymous = self._check_anonymity(bids)
        self.reserves = self._find_reserves(max_bid)
        for bidder in range(bidder_count):
            self.truthful_mask[bidder] = self._check_truthfulness(bidder, bids, max_bid, rng)

    def compute_outcomes(self, bids: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        participates, submitted = bids[:, :, 0] >= 0, np.maximum(bids[:, :, 0], 0.0)
        if self.is_anonymous:  # A random order of the bidders makes any tie-breaking by index uniform.
            order = rng.permuted(np.broadcast_to(np.arange(self.bidder_count), submitted.shape), axis=1)
            rows = np.arange(len(bids))[:, None]
            outcomes = np.empty((2, *submitted.shape))
            outcomes[:, rows, order] = self._call_function(submitted[rows, order])
        else:
            outcomes = self._call_function(submitted)
        allocations, payments = outcomes * participates
        return allocations[:, :, None], payments

    def get_symmetry_key(self, bidder: int) -> Hashable:
        return None if self.is_anonymous else bidder

    def compute_checksum(self) -> list[float]:
        """Return weighted means of the allocations and of the payments at the probes.

        Unlike a hash, means tolerate the floating-point differences between machines.
        """
        weights = np.random.default_rng(1).random(self._probes.shape)
        return [float((entries * weights).mean()) for entries in self._call_function(self._probes)]

    def _call_function(self, bids: Floats) -> Floats:
        """Return the validated allocations and payments, stacked as (2, auctions, bidders)."""
        context = f"domain.rule at theta={list(self.theta)}"
        try:
            result = self.function(bids.copy(), self.theta)
        except Exception as error:
            message = f"{context} raised {type(error).__name__} for bids of shape {bids.shape}: {error}"
            raise InputError(message) from error
        expected = f"{context} must return (allocation, payments), two numeric arrays of shape {bids.shape}"
        try:
            outcomes = np.array(result, dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"{expected}: {error}") from error
        require_input(
            outcomes.shape == (2, *bids.shape), f"{expected}; got a result of shape {outcomes.shape}"
        )
        limits = (("allocation", 1.0, ""), ("payment", self.max_payment, " (domain.max_payment)"))
        for entries, (name, limit, key) in zip(outcomes, limits, strict=True):
            is_valid = (entries >= -TOLERANCE * limit) & (entries <= (1 + TOLERANCE) * limit)
            if not is_valid.all():
                row, bidder = np.argwhere(~is_valid)[0]
                raise InputError(
                    f"{context} returned {name} {entries[row, bidder]:g} for bidder {bidder} at bids "
                    f"{bids[row].round(6).tolist()}; it must be from 0 to {limit:g}{key}"
                )
        return outcomes

    def _check_anonymity(self, bids: Floats) -> bool:
        """A rotation and a transposition generate every permutation of the bidders."""
        outcomes, identity = self._call_function(bids), np.arange(self.bidder_count)
        orders = (np.roll(identity, 1), np.append(identity[:2][::-1], identity[2:]))
        return all(
            np.allclose(self._call_function(bids[:, order]), outcomes[:, :, order]) for order in orders
        )

    def _find_reserves(self, max_bid: float) -> Floats:
        """Bisect for each bidder's least bid that wins against zero bids; 0 if `max_bid` does not win."""
        low, high = np.zeros(self.bidder_count), np.full(self.bidder_count, max_bid)
        can_win = self._call_function(np.diag(high))[0].diagonal() > 0
        for _ in range(BISECTION_COUNT):
            middle = (low + high) / 2
            wins = self._call_function(np.diag(middle))[0].diagonal() > 0
            low, high = np.where(wins, low, middle), np.where(wins, middle, high)
        return np.where(can_win & (low > 0), high, 0.0)

    def _check_truthfulness(
        self, bidder: int, bids: Floats, max_bid: float, rng: np.random.Generator
    ) -> bool:
        """Return whether neither abstention nor a random misreport beats the value in any row of `bids`."""
        misreports = bids.copy()
        misreports[:, bidder] = max_bid * rng.random(len(bids))
        outcomes = np.stack([self._call_function(profile)[:, :, bidder] for profile in (bids, misreports)])
        truthful, deviating = bids[:, bidder] * outcomes[:, 0] - outcomes[:, 1]
        return bool(np.all(truthful >= np.maximum(deviating, 0.0) - TOLERANCE * max_bid))
