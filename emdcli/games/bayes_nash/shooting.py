"""First-price and all-pay equilibria with a common reserve, by backward shooting on the highest bid.

The method is that of Marshall, Meurer, Richard and Stromquist (1994), with the active sets that Wang, Shen
and Zuo (2020) use for discrete values. Its error grows as the inverse of the win probability, so bids that
win with probability below about 1e-12 are not resolved; in first price those bidders bid their values.
"""

from collections.abc import Sequence

import numpy as np

from emdcli.games.bayes_nash.distributions import QuantileTable
from emdcli.games.bayes_nash.game import AuctionGame
from emdcli.games.bayes_nash.strategies import MonotoneStrategy, Strategy
from emdcli.runtime.arrays import Floats, Ints
lazy from emdcli.games.bayes_nash.kernels.shooting import WORK_ROW_COUNT, integrate_path

BASE_STEP_COUNT = 128


def is_shooting_applicable(game: AuctionGame) -> bool:
    """Return whether the rule is first price or all-pay with one reserve for all bidders."""
    return game.rule.structure in ("first_price", "all_pay") and bool(np.ptp(game.rule.reserves) == 0)


def solve_by_shooting(game: AuctionGame, refinement: int) -> list[Strategy]:
    """Return one strategy per class, on a grid that doubles with each `refinement` from 0."""
    step_count, reserve = BASE_STEP_COUNT << refinement, float(game.rule.reserves[0])
    value_tables = [game.distributions[bidder] for bidder in game.representatives]
    shooter = Shooter(
        [table.downsample(step_count + 1) for table in value_tables], game.class_sizes, step_count
    )
    if game.rule.structure == "all_pay":
        bid_tables = shooter.solve_all_pay(reserve)
    else:
        bid_tables = shooter.solve_first_price(reserve, game.risk_exponent)
    return [MonotoneStrategy(*tables, reserve) for tables in zip(value_tables, bid_tables, strict=True)]


class Shooter:
    """Solves for classes of `class_sizes` bidders with `value_tables`. It reuses buffers: not thread-safe."""

    def __init__(
        self,
        value_tables: Sequence[QuantileTable],
        class_sizes: Ints,
        step_count: int,
        bisection_count: int = 53,
    ) -> None:
        self.value_tables, self.class_sizes = value_tables, np.asarray(class_sizes, dtype=np.int64)
        self.step_count, self.bisection_count = step_count, bisection_count
        knot_count = max(len(table.levels) for table in value_tables)
        self._tables = np.empty((3, len(value_tables), knot_count))
        for index, table in enumerate(value_tables):
            self._tables[:2, index] = np.pad(
                [table.levels, table.values], ((0, 0), (0, knot_count - len(table.levels))), mode="edge"
            )
        with np.errstate(divide="ignore"):
            self._tables[2] = np.log(self._tables[0])
        self._work = np.zeros((WORK_ROW_COUNT, len(value_tables)))
        self._path = np.empty((4 * (step_count + len(value_tables) * knot_count), len(value_tables) + 1))
        # The second-highest ends of the supports bracket the winning bids. A lone bidder competes with 0.
        ends = self._tables[1][:, [0, -1]].repeat(np.minimum(self.class_sizes, 2), axis=0)
        self._min_bid, self._max_bid = np.sort(np.vstack([ends, [0.0, 0.0]]), axis=0)[-2].tolist()

    def solve_first_price(self, reserve: float, risk_exponent: float = 1.0) -> list[QuantileTable]:
        """Return each class's bids by value quantile, before the cap at the value."""
        levels, bids = self._find_path(
            self._find_min_bid(reserve, risk_exponent), risk_exponent, is_all_pay=False
        )
        return [QuantileTable(np.append(0.0, row), np.append(bids[0], bids)) for row in levels]

    def solve_all_pay(self, reserve: float) -> list[QuantileTable]:
        """Return each class's bids by value quantile; lower quantiles abstain."""
        levels, bids = self._find_path(reserve, 1.0, is_all_pay=True)
        lowest = levels[:, 0]
        win_probabilities = np.prod(lowest**self.class_sizes) / lowest
        entry_levels, losses = lowest * (reserve > 0), np.zeros(len(lowest))
        # The values below the path that gain by bidding the reserve form an atom there. At most one bidder
        # has one, because two would outbid each other; any other is integration error.
        break_even_levels = np.empty(len(lowest))
        for index, (table, probability) in enumerate(zip(self.value_tables, win_probabilities, strict=True)):
            break_even_levels[index] = min(
                lowest[index], table.compute_cdf(reserve / probability, strict=True)
            )
            utility = (
                table.compute_quantiles((lowest[index] + break_even_levels[index]) / 2) * probability
                - reserve
            )
            losses[index] = (
                utility * (lowest[index] - break_even_levels[index]) * (self.class_sizes[index] == 1)
            )
        if reserve > 0 and losses.max() > 0:
            entry_levels[losses.argmax()] = break_even_levels[losses.argmax()]
        return [
            QuantileTable(np.append(entry_level, row), np.append(bids[0], bids))
            for entry_level, row in zip(entry_levels, levels, strict=True)
        ]

    def _find_min_bid(self, reserve: float, risk_exponent: float) -> float:
        """Return the lowest winning bid in first price (Maskin and Riley 2000).

        If one bidder's lowest value exceeds all others', it is that value's best bid against truthful rivals.
        """
        floor = max(reserve, self._min_bid)
        strongest = int(self._tables[1, :, 0].argmax())
        value = self._tables[1, strongest, 0]
        if value <= floor:
            return floor
        bids = np.unique(np.append(np.linspace(floor, value, 4097), self._tables[1].clip(floor, value)))
        utilities = (value - bids) ** risk_exponent
        for index, table in enumerate(self.value_tables):
            if index != strongest:
                utilities *= table.compute_cdf(bids) ** self.class_sizes[index]
        best = float(bids[utilities.argmax()])
        # The offset outbids a rival's atom at that bid.
        return best + 1e-12 * value if self.class_sizes.sum() > 1 and self._max_bid >= best else best

    def _find_path(self, min_bid: float, risk_exponent: float, is_all_pay: bool) -> tuple[Floats, Floats]:
        """Bisect on the highest bid; return levels (classes, points) and the ascending bids (points,)."""

        def integrate_from(max_bid: float) -> Floats:
            settings = (float(min_bid), float(risk_exponent), is_all_pay, self.step_count)
            row_count = integrate_path(
                self._tables, self.class_sizes, max_bid, *settings, self._work, self._path
            )
            return self._path[:row_count]

        low, high = float(min_bid), float(max(min_bid, self._max_bid))
        for _ in range(self.bisection_count if high > low else 0):
            middle = (low + high) / 2
            low, high = (middle, high) if integrate_from(middle)[-1, -1] <= min_bid else (low, middle)
        # In all-pay a discrete value with zero utility bids down to the reserve, which only `low` reaches.
        path = integrate_from(low if is_all_pay else high)[::-1]
        return np.exp(path[:, :-1].T), path[:, -1].copy()
