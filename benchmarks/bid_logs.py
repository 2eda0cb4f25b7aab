"""Time and memory of `search=reserves` on a large Parquet log, beside a plain pandas script."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.harness import Metric, record_metrics

BID_COUNT = 20_000_000
SEGMENT_COUNT = 10_000
BIDS_PER_AUCTION = 4
EMD_ARGUMENTS = (
    "-m emdcli run domain=fpa values=csv values.kind=second_price_bids values.segment_columns=[slot] "
    "values.prebid_fields={slot:adUnitCode}"
)
PANDAS_SCRIPT = """
import sys
import numpy as np
import pandas as pd

bids = pd.read_parquet(sys.argv[1])
bids = bids[bids.bid >= bids.floor].sort_values(["auction", "bid"], ascending=[True, False])
bids = bids.drop_duplicates(["auction", "bidder"])
rank = bids.groupby("auction").cumcount()
auctions = bids[rank == 0].set_index("auction")
auctions["price"] = np.fmax(bids[rank == 1].set_index("auction").bid.reindex(auctions.index), auctions.floor)

def find_reserve(segment):
    first, price = np.sort(segment.bid.to_numpy()), np.sort(segment.price.to_numpy())
    below = np.searchsorted(price, first)
    above = np.append(np.cumsum(price[::-1])[::-1], 0)[below]
    return first[np.argmax(first * (below - np.searchsorted(first, first)) + above)]

auctions.groupby("slot")[["bid", "price"]].apply(find_reserve).to_csv(sys.argv[2])
"""


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def write_log(path: Path, bid_count: int) -> None:
    """Write lognormal bids by 200 bidders in segments of Zipf(1) sizes; some are below the floor."""
    rng, auction_count = np.random.default_rng(0), bid_count // BIDS_PER_AUCTION
    shares, levels = 1 / np.arange(1, SEGMENT_COUNT + 1), rng.lognormal(0, 0.3, SEGMENT_COUNT)
    auctions = np.sort(rng.integers(auction_count, size=bid_count))
    segments = rng.choice(SEGMENT_COUNT, auction_count, p=shares / shares.sum())[auctions]
    bids = (levels[segments] * rng.lognormal(0, 1, bid_count)).round(4)
    frame = pl.DataFrame(
        {"auction": auctions, "bidder": rng.integers(200, size=bid_count), "bid": bids, "slot": segments}
    )
    frame.with_columns(
        bidder=pl.format("dsp{}", "bidder"), slot=pl.format("slot_{}", "slot"), floor=0.1
    ).write_parquet(path)


def measure_python(*arguments: object) -> Usage:
    """Run Python with `arguments`. Raises RuntimeError if it fails."""
    start_time = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"python {arguments} failed with exit status {os.waitstatus_to_exitcode(status)}")
    return Usage(time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        usages = []
        # The first, small log compiles the kernels.
        for bid_count in (BID_COUNT // 1000, BID_COUNT // 10, BID_COUNT):
            path = Path(name) / f"{bid_count}.parquet"
            # In a subprocess, because a child's peak memory starts at its parent's.
            measure_python(
                "-c", f"from benchmarks.bid_logs import *; write_log(Path({str(path)!r}), {bid_count})"
            )
            usages.append(
                measure_python(*EMD_ARGUMENTS.split(), f"values.path={path}", f"out={path.with_suffix('')}")
            )
        _, small, large = usages
        peer = measure_python("-c", PANDAS_SCRIPT, path, Path(name) / "reserves.csv")
    record_metrics(
        "bid_logs",
        "Reserves from bid logs: speed",
        f"The whole command, with its report, on {BID_COUNT:,} second-price bids in Parquet: "
        f"{BIDS_PER_AUCTION} per auction on average, with text ids for 200 bidders and {SEGMENT_COUNT:,} "
        "segments. The pandas script finds one exact reserve per segment, without validation, shrinkage or "
        "certification. Times are wall times on two idle cores.",
        [
            Metric(
                "20 million bids", large.seconds, "s", maximum=20, detail=f"{large.cpu_seconds:.1f} CPU-s"
            ),
            Metric("20 million bids: peak memory", large.megabytes, "MB", maximum=2000),
            Metric(
                "Speed-up over the pandas script",
                peer.seconds / large.seconds,
                "×",
                minimum=2,
                detail=f"pandas: {peer.seconds:.1f} s, {peer.cpu_seconds:.1f} CPU-s, "
                f"{peer.megabytes:,.0f} MB",
            ),
            Metric(
                "Time for ten times the rows",
                large.seconds / small.seconds,
                "×",
                maximum=12,
                detail=f"2 million bids: {small.seconds:.1f} s",
            ),
        ],
    )


if __name__ == "__main__":
    main()
