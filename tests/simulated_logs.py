"""Simulated bid logs with known equilibria, and a run of the reserve search without a run directory."""

import numpy as np
import pandas as pd

from emdcli.certification.reserves.certifier import certify_policy
from emdcli.domains.bid_logs.export import PrebidSchema
from emdcli.domains.bid_logs.log import ASCENDING, FIRST_PRICE, SECOND_PRICE
from emdcli.domains.bid_logs.reader import read_bid_log
from emdcli.search.reserves.search import ReserveSearch
from emdcli.values.csv_values import CsvValues


def draw_uniform_values(auction_count, bidder_count, seed=0):
    return np.random.default_rng(seed).random((auction_count, bidder_count))


def compute_bids(kind, values, reserves=0.0, bidder_counts=None):
    """Return the logged bids for U[0, 1] `values`; 0 is no bid. The other arguments are per auction."""
    reserves = np.reshape(reserves, (-1, 1))
    counts = values.shape[1] if bidder_counts is None else bidder_counts[:, None]
    is_present, bids = (values >= reserves) & (np.arange(values.shape[1]) < counts), values
    if kind == FIRST_PRICE:
        bids = np.maximum(
            values - (values**counts - reserves**counts) / (counts * values ** (counts - 1)), reserves
        )
    if kind == ASCENDING:
        bids = np.minimum(values, np.maximum(np.sort(values * is_present)[:, -2:-1], reserves))
    return bids * is_present


def compute_uniform_revenue(reserve, bidder_count=2):
    n, r = bidder_count, np.minimum(reserve, 1.0)
    return (n - 1) / (n + 1) + r**n - 2 * n * r ** (n + 1) / (n + 1)


def build_frame(bids, **columns):
    """Return the log of the positive `bids` (auctions, bidders). `columns` are per auction."""
    auctions, bidders = np.nonzero(bids)
    frame = pd.DataFrame(
        {"auction": auctions, "bidder": [f"b{index}" for index in bidders], "bid": bids[auctions, bidders]}
    )
    return frame.assign(
        **{name: np.broadcast_to(values, len(bids))[auctions] for name, values in columns.items()}
    )


def read_log(source, kind=SECOND_PRICE, **keys):
    return read_bid_log(CsvValues(path=source, kind=kind, **keys))


def fit_policy(source, kind=SECOND_PRICE, search=None, has_bidder_reserves=False, **keys):
    config = CsvValues(path=source, kind=kind, **keys)
    log = read_bid_log(config)
    schema = PrebidSchema.from_config(config, log, has_bidder_reserves)
    policy = (search or ReserveSearch()).fit_policy(
        log, schema, np.random.default_rng(0), has_bidder_reserves
    )
    return log, policy, schema


def certify_log(source, kind=SECOND_PRICE, search=None, has_bidder_reserves=False, **keys):
    fit = fit_policy(source, kind, search, has_bidder_reserves, **keys)
    return certify_policy(*fit, np.random.default_rng(1), has_bidder_reserves=has_bidder_reserves)
