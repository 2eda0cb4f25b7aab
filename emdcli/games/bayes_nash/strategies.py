"""Bidding strategies, defined for every value and not only for those of a solver's grid."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from emdcli.games.bayes_nash.distributions import QuantileTable
from emdcli.games.bayes_nash.game import ABSTENTION
from emdcli.runtime.arrays import Floats


class Strategy(Protocol):
    def compute_bids(self, values: Floats, uniforms: Floats) -> Floats:
        """Return bids (count, units) for descending `values` (count, units); `ABSTENTION` means no bid.

        `uniforms` (count, units) are independent U[0, 1] draws, which select among mixed bids.
        """


@dataclass(frozen=True)
class TruthfulStrategy:
    """Bids the value if it meets `reserve`."""

    reserve: float

    def compute_bids(self, values: Floats, uniforms: Floats) -> Floats:
        return np.where(values >= self.reserve, values, ABSTENTION)


@dataclass(frozen=True)
class MonotoneStrategy:
    """Maps each quantile of the values to the same quantile of the bids, so only atoms mix their bids.

    Levels below the first of `bid_table` abstain. Bids are capped at the value unless `allows_overbidding`.
    """

    value_table: QuantileTable
    bid_table: QuantileTable
    reserve: float
    allows_overbidding: bool = False

    def compute_bids(self, values: Floats, uniforms: Floats) -> Floats:
        lower, upper = self.value_table.compute_cdf(values, strict=True), self.value_table.compute_cdf(values)
        levels = lower + uniforms * (upper - lower)
        bids = np.maximum(self.bid_table.compute_quantiles(levels), self.reserve)
        if not self.allows_overbidding:
            bids = np.minimum(bids, values)
        return np.where((levels >= self.bid_table.levels[0]) & (bids >= self.reserve), bids, ABSTENTION)
