"""The `regret` table, with one row per profile and bidder, and its statistics."""

import math
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from emdcli.certification.batches import Columns
from emdcli.certification.results import RegretStatistics, RegretSummary
from emdcli.runtime.arrays import Floats


def build_regret_table(profiles: Floats, columns: Columns) -> pd.DataFrame:
    """Return `columns` sorted by their `profile` index into `profiles` (profiles, bidders, goods)."""
    remaining = dict(columns)
    indices, misreports = remaining.pop("profile"), remaining.pop("misreport")
    table: dict[str, Any] = {"bidder": remaining.pop("bidder")}
    for bidder, good in np.ndindex(profiles.shape[1:]):
        table[f"v_{bidder}_{good}"] = profiles[indices, bidder, good]
    table |= {f"misreport_{good}": bids for good, bids in enumerate(misreports.T)}
    table |= {
        "found": remaining.pop("found"),
        "bound": remaining.pop("bound", math.nan),
        "seconds": remaining.pop("seconds"),
    }
    return pd.DataFrame(table | remaining).iloc[np.lexsort((table["bidder"], indices))].reset_index(drop=True)


def summarize_regret(table: pd.DataFrame, profile_count: int) -> RegretSummary:
    """Return the statistics of all rows of `table`, and of each bidder's rows."""
    by_bidder = {
        int(rows["bidder"].iloc[0]): _compute_statistics(rows) for _, rows in table.groupby("bidder")
    }
    return RegretSummary(
        **asdict(_compute_statistics(table)), by_bidder=by_bidder, profile_count=profile_count
    )


def _compute_statistics(rows: pd.DataFrame) -> RegretStatistics:
    lower_bounds = rows["found"]
    statistics = RegretStatistics(
        mean=float(lower_bounds.mean()),
        p99=float(lower_bounds.quantile(0.99)),
        max=float(lower_bounds.max()),
        row_count=len(rows),
        mean_seconds=float(rows["seconds"].mean()),
        gradient_ascent_mean=float(rows["empirical"].mean()) if "empirical" in rows else None,
    )
    if "open" not in rows:
        return statistics
    return replace(
        statistics,
        mean_upper_bound=float(rows["bound"].mean()),
        max_upper_bound=float(rows["bound"].max()),
        open_gap_count=int(rows["open"].sum()),
    )
