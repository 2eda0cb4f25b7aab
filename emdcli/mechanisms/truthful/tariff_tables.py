"""Tables from which a seller can read and deploy a `TariffAuction`."""

import numpy as np
import pandas as pd

from emdcli.mechanisms.truthful.tariff_fallback import MyersonRule
from emdcli.mechanisms.truthful.tariff_rule import TariffRule
from emdcli.runtime.arrays import Floats


def build_tariff_table(rule: TariffRule, lowest_bids: Floats) -> pd.DataFrame:
    """One row per regime, bidder and item, which together determine every outcome.

    `fee` belongs to the regime and `weight` to the bidder. `lowest_bid` is the bid at which a bidder's
    utility is zero. Write the numbers at full precision: with discrete values, reserves lie next to bids.
    """
    shape = (len(rule.fees), *lowest_bids.shape)
    regimes, bidders, items = np.indices(shape).reshape(3, -1)
    return pd.DataFrame(
        {
            "regime": regimes,
            "bidder": bidders,
            "item": items,
            "reserve": np.broadcast_to(rule.reserves, shape).ravel(),
            "fee": rule.fees[regimes],
            "weight": rule.weights[bidders],
            "lowest_bid": lowest_bids[bidders, items],
        }
    )


def build_virtual_value_table(rule: MyersonRule) -> pd.DataFrame:
    """The step functions from a bid to its positive ironed virtual value.

    A bid has the `virtual_value` of the highest `threshold` that it reaches, and cannot win below the first.
    `bidder` or `lot` is "all" where one function serves them all. The highest virtual value wins, the first
    bidder winning a tie, and pays the lowest threshold that would have won.
    """
    same_bidders, same_lots = (rule.spans == rule.spans[:1]).all(), (rule.spans == rule.spans[:, :1]).all()
    tables = []
    for lot, auction in enumerate(rule.auctions[: 1 if same_lots else None]):
        for bidder in range(1 if same_bidders else len(rule.spans)):
            virtual_values = auction.virtual_values[bidder].clip(min=0)
            steps = np.diff(virtual_values, prepend=0.0) > 0
            columns = {
                "bidder": "all" if same_bidders else bidder,
                "lot": "all" if same_lots else lot,
                "threshold": auction.bidders[bidder].floors[steps],
                "virtual_value": virtual_values[steps],
            }
            tables.append(pd.DataFrame(columns))
    return pd.concat(tables, ignore_index=True)


def build_worked_auction(rule: TariffRule | MyersonRule, lowest_bids: Floats, bids: Floats) -> pd.DataFrame:
    """The auction at `bids` (bidders, items), with one row per bidder and item.

    Every rule gives `bid`, `wins` and the bidder's total `payment`. A tariff rule adds the chosen `regime`,
    its `fee`, `reserve` and `score`, and the bidder's `weight` and `score_without_bidder`, so that
    payment = Σ bid × wins − (score − score_without_bidder) / weight.
    """
    outcomes = rule.compute_outcomes(bids[None], lowest_bids)
    bidders, items = np.indices(bids.shape).reshape(2, -1)
    table = pd.DataFrame({"bidder": bidders, "item": items, "bid": bids.ravel()})
    table = table.assign(wins=outcomes.winners[0, items] == bidders, payment=outcomes.payments[0, bidders])
    if not isinstance(rule, TariffRule):
        return table
    # Profile i has bidder i at its lowest bids; the last profile is `bids`.
    replaced = np.eye(len(bids) + 1, len(bids), dtype=bool)[..., None]
    scores = rule.compute_regime_scores(np.where(replaced, lowest_bids, bids))
    regime = int(scores[:, -1].argmax())
    return table.assign(
        regime=regime,
        fee=rule.fees[regime],
        reserve=np.broadcast_to(rule.reserves[regime], bids.shape).ravel(),
        weight=rule.weights[bidders],
        score=scores[regime, -1],
        score_without_bidder=scores.max(0)[bidders],
    )
