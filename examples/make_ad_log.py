"""Writes ad_log.csv.gz: two simulated weeks of a publisher's second-price ad auctions."""

import numpy as np
import pandas as pd

AUCTIONS_PER_DAY, DAY_COUNT = 1200, 14
FLOORS = {"banner": 0.25, "native": 0.25, "video": 2.0}
# Media type, ad unit, share of the traffic, and the median bid per thousand impressions.
AD_UNITS = pd.DataFrame(
    [
        ("banner", "home_top", 0.2, 2.4),
        ("banner", "article_top", 0.2, 1.6),
        ("banner", "article_side", 0.17, 0.9),
        ("banner", "footer", 0.12, 0.4),
        ("banner", "search_results", 0.03, 3.5),
        ("banner", "archive", 0.005, 0.7),
        ("native", "feed", 0.12, 1.3),
        ("native", "related", 0.05, 0.8),
        ("video", "preroll", 0.08, 9.0),
        ("video", "outstream", 0.025, 4.0),
    ],
    columns=["media_type", "ad_unit", "share", "median_bid"],
)
# Each buyer's probability of bidding, and its bids relative to the median.
BUYERS = pd.DataFrame(
    [("dsp_a", 0.45, 1.7), ("dsp_b", 0.6, 1.0), ("dsp_c", 0.5, 0.8), ("dsp_d", 0.35, 0.6)],
    columns=["bidder", "bid_rate", "strength"],
)

rng = np.random.default_rng(2026)
days, auction_ids = np.divmod(np.arange(AUCTIONS_PER_DAY * DAY_COUNT), AUCTIONS_PER_DAY)
auctions = AD_UNITS.sample(len(days), replace=True, weights="share", random_state=rng).assign(
    date=pd.Timestamp("2026-03-02") + pd.to_timedelta(days, "D"), auction_id=auction_ids + 1
)
bids = auctions.merge(BUYERS, how="cross")
bids = bids[rng.random(len(bids)) < bids["bid_rate"]]
bids["bid_cpm"] = (bids["median_bid"] * bids["strength"] * rng.lognormal(0, 0.5, len(bids))).round(2)
log = auctions.merge(bids[["date", "auction_id", "bidder", "bid_cpm"]], how="left")
log["floor_cpm"] = log["media_type"].map(FLOORS)
columns = ["date", "auction_id", "media_type", "ad_unit", "floor_cpm", "bidder", "bid_cpm"]
log[columns].to_csv("ad_log.csv.gz", index=False, compression={"method": "gzip", "mtime": 0})
