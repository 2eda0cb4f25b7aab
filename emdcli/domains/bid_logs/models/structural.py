"""A structural model of one part of a log: its predictions, their bootstrap, and its two checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from emdcli.domains.bid_logs.log import ASCENDING, FORMAT_NAMES, Auctions, BidLog
from emdcli.domains.bid_logs.models.ascending import AscendingEstimator, check_ascending_independence
from emdcli.domains.bid_logs.models.bidder_classes import BidderClasses
from emdcli.domains.bid_logs.models.cells import MIN_CONTESTED_COUNT, Cell, CurveEstimator, build_cells
from emdcli.domains.bid_logs.models.first_price import FirstPriceEstimator, check_first_price_independence
from emdcli.domains.bid_logs.models.independence import CRITICAL_Z
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import require_input
from emdcli.statistics.formatting import format_number

REPLICATE_COUNT = 100
REVENUE_TOLERANCE = 0.02
MIN_STRATUM_SIZE = 2000
MAX_STRATUM_COUNT = 16
GRID_SIZE = 81
MAX_KNOT_COUNT = 17
HETEROGENEITY_REMEDY = (
    "If lots differ, set values.scale_column to an appraisal, or values.segment_columns to the columns that "
    "distinguish them"
)


class ModelCheck(NamedTuple):
    name: str
    status: str
    """`passed`, `failed`, `assumed` or `untestable`."""
    detail: str
    remedy: str = ""

    @property
    def is_passed(self) -> bool:
        return self.status in ("passed", "assumed")


@dataclass(frozen=True, eq=False)
class Stratification:
    """Large segments have their own value distribution. The others share one, up to their price level."""

    price_levels: list[Floats]
    """Per level of the segment tree and node."""
    leaf_strata: Ints
    """Per leaf; 0 is the shared stratum."""

    @classmethod
    def from_log(cls, log: BidLog) -> Stratification:
        """Estimate both from the training auctions."""
        auctions, leaf_count = log.training, len(log.segments.leaves)
        is_contested = auctions.logged.second > 0
        leaves = auctions.segments[is_contested]
        log_prices = np.log((auctions.logged.first / auctions.scales)[is_contested])
        sizes, strata = np.bincount(leaves, minlength=leaf_count), np.zeros(leaf_count, np.int64)
        largest = np.argsort(-sizes, kind="stable")[:MAX_STRATUM_COUNT]
        largest = largest[sizes[largest] >= MIN_STRATUM_SIZE]
        if leaf_count > 1:
            strata[largest] = np.arange(1, len(largest) + 1)
        return cls(log.segments.estimate_price_levels(leaves, log_prices), strata)


class Bootstrap(NamedTuple):
    """Means per auction. Row 0 is the point estimate, and each further row is a refitted replicate."""

    outcomes: Floats
    """(1 + replicates, policies, 3): revenue, fill rate and buyers' surplus. Policy 0 is the logged one."""
    logged_revenues: Floats
    """(1 + replicates,): what the resampled auctions earned."""


def require_contested_auctions(log: BidLog) -> None:
    """Raise InputError if either part of `log` has too few auctions with two bidders for a model."""
    contested_count = min(np.count_nonzero(part.logged.second) for part in (log.training, log.held_out))
    require_input(
        contested_count >= MIN_CONTESTED_COUNT,
        f"a model of {FORMAT_NAMES[log.kind]} auctions needs {MIN_CONTESTED_COUNT} auctions with bids that "
        f"met a rival, in both the training and the held-out part of the log; one has {contested_count}",
    )


class StructuralModel:
    """The ascending or first-price model of `auctions`, which are one part of `log`.

    Raises:
        InputError: too few auctions have two bidders.
    """

    def __init__(self, log: BidLog, auctions: Auctions) -> None:
        require_contested_auctions(log)
        self.log, self.auctions, self.stratification = log, auctions, Stratification.from_log(log)
        self.units = auctions.scales * self.stratification.price_levels[-1][auctions.segments]
        self.strata = self.stratification.leaf_strata[auctions.segments]
        self.cells = build_cells(auctions, self.units, self.strata)
        self.estimators: Sequence[CurveEstimator]
        self.bidder_classes = None
        if log.kind == ASCENDING:
            self.estimators = ascending = [AscendingEstimator(cell) for cell in self.cells]
            self._test_independence = lambda: check_ascending_independence(ascending)
        else:
            self.bidder_classes = classes = BidderClasses.from_cells(self.cells)
            self.estimators = first_price = [FirstPriceEstimator(cell, classes) for cell in self.cells]
            self._test_independence = lambda: check_first_price_independence(first_price)

    @cached_property
    def curves(self) -> list[tuple[Floats, Floats]]:
        """Per cell, a grid of reserves up to where nothing sells, and the curves (3, grid) on it."""
        result = []
        for cell, estimator in zip(self.cells, self.estimators, strict=True):
            weights, price = np.ones(len(cell.indices)), cell.get_ranked_bids(1).mean()
            coarse_grid = cell.reserve + price * np.append(0.0, np.geomspace(0.01, 100, 20))
            fill_rates = estimator.compute_curves(weights, coarse_grid)[1]
            # Half of the points are evenly spaced in the fill rate, and half in the reserve.
            targets = np.linspace(fill_rates[0], 0.002, GRID_SIZE // 2)
            by_fill_rate = np.interp(-targets, -np.minimum.accumulate(fill_rates), coarse_grid)
            top = np.interp(-0.2, -np.minimum.accumulate(fill_rates), coarse_grid)
            grid = np.unique(
                np.r_[0.0, np.linspace(cell.reserve, top, GRID_SIZE // 2), by_fill_rate, coarse_grid[-1]]
            )
            result.append((grid, estimator.compute_curves(weights, grid)))
        return result

    def predict_outcomes(self, reserves: Floats) -> Floats:
        """Return (3, auctions): expected revenue, sale and surplus at `reserves`, in the log's currency."""
        outcomes = np.zeros((3, len(self.auctions)))
        for cell, (grid, curves) in zip(self.cells, self.curves, strict=True):
            positions = self._locate_reserves(cell, reserves)
            outcomes[:, cell.indices] = [
                np.interp(positions[0], grid, curve)
                - np.interp(positions[1], grid, curve)
                + np.interp(cell.reserve, grid, curve)
                for curve in curves
            ]
        outcomes[::2] *= self.units
        return outcomes

    def bootstrap_outcomes(self, policy_reserves: Sequence[Floats], rng: np.random.Generator) -> Bootstrap:
        """Evaluate the logged reserves and `policy_reserves`, refitting under exponential weights."""
        outcomes = np.zeros((1 + REPLICATE_COUNT, 1 + len(policy_reserves), 3))
        logged_revenues = np.zeros(1 + REPLICATE_COUNT)
        for cell, estimator in zip(self.cells, self.estimators, strict=True):
            knots, loadings = self._build_loadings(cell, [self.auctions.reserves, *policy_reserves])
            units, prices = self.units[cell.indices], self.auctions.logged.first[cell.indices]
            for replicate in range(1 + REPLICATE_COUNT):
                weights = rng.standard_exponential(len(units)) if replicate else np.ones(len(units))
                outcomes[replicate] += (loadings * estimator.compute_curves(weights, knots)).sum(axis=2)
                logged_revenues[replicate] += units.sum() * (weights @ prices) / (weights @ units)
        return Bootstrap(outcomes / len(self.auctions), logged_revenues / len(self.auctions))

    def run_checks(self, bootstrap: Bootstrap) -> list[ModelCheck]:
        """Check the revenue at the logged reserves, and the independence of values within an auction."""
        predicted, logged = bootstrap.outcomes[:, 0, 0], bootstrap.logged_revenues
        errors = predicted - logged
        is_matched = abs(errors[0]) <= max(REVENUE_TOLERANCE * logged[0], CRITICAL_Z * errors[1:].std())
        detail = (
            f"at the logged reserves the model earns {format_number(predicted[0])} per auction, and the "
            f"held-out auctions earned {format_number(logged[0])}"
        )
        remedy = f"{HETEROGENEITY_REMEDY}; check values.reserve and values.bidder_column too"
        revenue = ModelCheck("revenue", "passed" if is_matched else "failed", detail, remedy)
        if (test := self._test_independence()) is None:
            detail = (
                "the log has neither informative third-highest bids nor enough variation in bidder counts"
            )
            status = "assumed" if self.log.assumes_independence else "untestable"
            remedy = "If the lots are alike and values are private, set values.assume_independent=true"
            return [revenue, ModelCheck("independence", status, detail, remedy)]
        detail = (
            f"{test.statistic} is {test.value:.3f} ± {test.standard_error:.3f}, and 0 for independent values"
        )
        status = "failed" if test.is_rejected else "passed"
        return [revenue, ModelCheck("independence", status, detail, HETEROGENEITY_REMEDY)]

    def _locate_reserves(self, cell: Cell, reserves: Floats) -> tuple[Floats, Floats]:
        """Return the positions on the cell's curves of `reserves` and of the logged ones.

        The curves are identified only from the cell's reserve upwards, so no gain is counted below it. A
        reduction moves down from there, where the curves treat hidden bidders as absent.
        """
        new, logged = (
            amounts[cell.indices] / self.units[cell.indices] for amounts in (reserves, self.auctions.reserves)
        )
        lowered = np.maximum(cell.reserve + new - logged, 0.0)
        return (
            np.where(new < logged, lowered, np.maximum(new, cell.reserve)),
            np.where(new < logged, cell.reserve, np.maximum(logged, cell.reserve)),
        )

    def _build_loadings(self, cell: Cell, policy_reserves: Sequence[Floats]) -> tuple[Floats, Floats]:
        """Return knots, and the weights (policies, 3, knots) that sum curves there to the cell's totals."""
        positions = np.array([self._locate_reserves(cell, reserves) for reserves in policy_reserves])
        # Rounding merges the positions that differ only by floating-point error, without moving any upwards.
        distinct, inverse = np.unique(positions, return_inverse=True)
        is_start = np.diff(distinct, prepend=-1.0) > 1e-12 * distinct
        knots = distinct[is_start]
        positions = knots[(np.cumsum(is_start) - 1)[inverse]]
        if len(knots) > MAX_KNOT_COUNT:
            moved = positions[positions != cell.reserve]
            knots = np.quantile(moved, np.linspace(0, 1, MAX_KNOT_COUNT), method="nearest")
        knots = np.union1d(knots, [cell.reserve])
        loadings = np.empty((len(positions), 3, len(knots)))
        for index, basis in enumerate(np.eye(len(knots))):
            shares = np.interp(positions[:, 0], knots, basis) - np.interp(positions[:, 1], knots, basis)
            shares += knots[index] == cell.reserve
            loadings[:, ::2, index] = (shares @ self.units[cell.indices])[:, None]
            loadings[:, 1, index] = shares.sum(axis=1)
        return knots, loadings
