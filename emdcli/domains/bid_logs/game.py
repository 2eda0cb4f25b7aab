"""A bid log as a game with one parameter, for the searches over parameters.

θ raises every auction's reserve to at least θ, so the lowest θ is the logged policy.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from emdcli.domains.bid_logs.domain_config import LogDomainConfig
from emdcli.domains.bid_logs.log import SECOND_PRICE, BidLog
from emdcli.domains.bid_logs.models.structural import StructuralModel
from emdcli.domains.bid_logs.reader import read_bid_log
from emdcli.domains.fpa import FirstPriceAuction
from emdcli.games.design_space import DesignSpace, Parameter, Theta
from emdcli.games.roles import RoleStructure
from emdcli.games.simulated_game import GameSpec, Samples, SimulatedGame, SimulationBias
from emdcli.runtime.arrays import Ints
from emdcli.runtime.errors import InputError, require_at_least, require_input
from emdcli.runtime.random_streams import StreamSlice
from emdcli.statistics.intervals import Range
from emdcli.values.base import ValueDistribution, ValueDistributionConfig
from emdcli.values.csv_values import CsvValues
from emdcli.values.empirical import EmpiricalProfiles

ERROR_GRID_SIZE = 8
MODEL_ERROR_Z = 2.0


def build_log_game(values: CsvValues, domain: LogDomainConfig) -> SimulatedGame:
    """Return the game of the log `values`.

    Raises:
        InputError: the log is invalid, has segments, or its model fails a check.
    """
    require_input(
        not values.get_segment_columns() and not domain.per_bidder_reserves,
        "this search finds one reserve; values.segment_columns and domain.per_bidder_reserves need "
        "search=reserves",
    )
    bidders, objective, max_reserve = domain.bidders, domain.objective, domain.max_reserve
    log = read_bid_log(values)
    if log.kind != SECOND_PRICE:
        return ModelGame(log, bidders, objective, max_reserve)
    require_input(
        values.scale_column is None, "on a second-price log, values.scale_column needs search=reserves"
    )
    replay = ReplayValues(log=log, cap=values.cap)
    return FirstPriceAuction(bidders=bidders, objective=objective, max_reserve=max_reserve, values=replay)


def _find_min_reserve(log: BidLog) -> float:
    return float(min((part.reserves / part.scales).min() for part in (log.training, log.held_out)))


def _list_caveats(log: BidLog) -> tuple[str, ...]:
    return (
        f"The search saw {len(log.training):,} auctions and {len(log.held_out):,} others were held out. "
        "Figures are per logged auction, and take auctions to be independent and bidders to come as before.",
        "An auction keeps its logged reserve where that is higher. Nothing is claimed for a reserve below "
        f"{_find_min_reserve(log):g}, the lowest {'logged one' if log.reserve_source else 'bid'}.",
    )


@dataclass(kw_only=True)
class ReplayValues(ValueDistributionConfig):
    """An auction's highest bid and logged price determine its outcome at every higher reserve."""

    log: BidLog

    def build_distribution(self, bidder_count: int, item_count: int) -> ValueDistribution:
        profiles = []
        for part in (self.log.training, self.log.held_out):
            # A search may read only a prefix of the rows, and the log's order is not random.
            order = np.random.default_rng(0).permutation(len(part))
            profiles.append(np.stack([part.logged.first, part.logged.second_prices], axis=1)[order, :, None])
        distribution = EmpiricalProfiles(profiles[0], profiles[1], self.cap)
        distribution.lowest_reserve, distribution.caveats = (
            _find_min_reserve(self.log),
            _list_caveats(self.log),
        )
        if distribution.lowest_reserve > distribution.high.max():
            return replace(self, cap=distribution.lowest_reserve).build_distribution(bidder_count, item_count)
        return distribution


class ModelGame:
    """Draws a sale with the model's fill rate, at its mean price. Each part of the log has its own fit."""

    def __init__(self, log: BidLog, bidder_count: int, objective: str, max_reserve: float | None) -> None:
        self.models = {False: StructuralModel(log, log.training), True: StructuralModel(log, log.held_out)}
        training, held_out, low = self.models[False], self.models[True], _find_min_reserve(log)
        self.objective, self.bidder_count = objective, bidder_count
        high = 2 * float(np.quantile(log.training.logged.first / log.training.scales, 0.99)) - low
        grid = np.linspace(low, max(high, low), 33)
        is_selling = [self._predict_means(training, reserve)[1] > 0.01 for reserve in grid.tolist()]
        high = float(grid[min(sum(is_selling), len(grid) - 1)])
        if max_reserve is not None:
            require_at_least("domain.max_reserve", max_reserve, low)
            high = max_reserve

        auctions, grid = log.held_out, np.linspace(low, high, ERROR_GRID_SIZE)
        reserves = [np.maximum(reserve * auctions.scales, auctions.reserves) for reserve in grid]
        bootstrap = held_out.bootstrap_outcomes(reserves, np.random.default_rng(0))
        for check in held_out.run_checks(bootstrap):
            if not check.is_passed:
                raise InputError(
                    f"the model's {check.name} check did not pass: {check.detail}. {check.remedy}"
                )
        rows = [0] if objective == "revenue" else [0, 2]
        # The median over reserves, because the error is largest in the upper tail, where revenue is low.
        error = MODEL_ERROR_Z * float(
            np.median(bootstrap.outcomes[1:, 1:][:, :, rows].sum(axis=2).std(axis=0))
        )
        means = np.array([self._predict_means(training, reserve) for reserve in grid.tolist()])
        self.max_value = 2 * float(np.max((means[:, 0] + means[:, 2]) / np.maximum(means[:, 1], 1e-9)))
        self.spec = GameSpec(
            players=RoleStructure.create_symmetric(bidder_count, ["equilibrium"]),
            space=DesignSpace((Parameter("reserve", low, high, allowed=(low, math.inf)),)),
            objective_range=Range(0.0, self.max_value),
            utility_range=Range(0.0, self.max_value / bidder_count),
            objective=objective,
            caveats=(
                *_list_caveats(log),
                "This is an estimate from a model that passed its checks, with a margin for the model's "
                "sampling error. search=reserves gives a narrower interval on the gain.",
            ),
            estimate_only=True,
            bias=SimulationBias(approximation_error=error),
        )

    def simulate(self, theta: Theta, profiles: Ints, draws: StreamSlice) -> Samples:
        revenue, fill_rate, surplus = self._predict_means(self.models[draws.stream.held_out], float(theta[0]))
        # Stratified levels, so that the draws add almost no error to the model's.
        rng = draws.create_rng()
        is_sold = (rng.permutation(draws.count) + rng.random()) < fill_rate * draws.count
        sales = is_sold / max(fill_rate, 1e-9)
        objective = np.clip(sales * (revenue + surplus * (self.objective == "welfare")), 0, self.max_value)
        utility = np.clip(sales * surplus, 0, self.max_value) / self.bidder_count
        return Samples(np.tile(objective, (len(profiles), 1)), np.tile(utility, (len(profiles), 1, 1)))

    def count_available_samples(self, theta: Theta, held_out: bool) -> int | None:
        return len(self.models[held_out].auctions)

    @staticmethod
    def _predict_means(model: StructuralModel, reserve: float) -> list[float]:
        reserves = np.maximum(reserve * model.auctions.scales, model.auctions.reserves)
        return list(model.predict_outcomes(reserves).mean(axis=1).tolist())
