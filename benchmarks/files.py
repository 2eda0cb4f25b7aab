"""Time to read users' files, and the overhead of calling users' simulators."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.harness import Metric, record_metrics
from benchmarks.timing import time_call
from emdcli.data.table import DataTable
from emdcli.domains.bid_logs.reader import read_bid_log
from emdcli.domains.external.command import SubprocessSimulator
from emdcli.domains.external.custom import adapt_simulator
from emdcli.domains.external.table import TabularGame
from emdcli.runtime.random_streams import RandomStream
from emdcli.values.csv_values import CsvValues
from examples.shading_game import ShadingGame

ROW_COUNT = 1_000_000
PARQUET_ROW_COUNT = 20_000_000
BATCH_SIZE = 1024
STUB_PROGRAM = """
import json, sys
response = json.dumps({"utilities": [[0.123456789, 0.987654321]] * %d, "objective": [0.555555555] * %d})
for line in sys.stdin:
    print(response, flush=True)
"""


def measure_min_seconds(
    function: Callable[[], object], repeat_count: int = 3, clock: Callable[[], float] = time.perf_counter
) -> float:
    """Return the minimum of `repeat_count` timings."""
    return min(time_call(function, clock) for _ in range(repeat_count))


def time_reader(
    name: str, path: Path, frame: pd.DataFrame, read: Callable[[str], object], **csv_options: Any
) -> Metric:
    frame.to_csv(path, index=False, **csv_options)
    seconds = measure_min_seconds(lambda: read(str(path)), clock=time.process_time)
    baseline_seconds = measure_min_seconds(lambda: pd.read_csv(path, **csv_options), clock=time.process_time)
    detail = f"{path.stat().st_size / 1e6:.0f} MB; bare pandas.read_csv takes {baseline_seconds:.2f} s"
    return Metric(f"A million rows: {name}", seconds, "s", maximum=2.0, detail=detail)


def benchmark_csv_files(path: Path) -> list[Metric]:
    rng, row = np.random.default_rng(7), np.arange(ROW_COUNT)
    amounts = rng.lognormal(3, 1, ROW_COUNT).round(2)
    values = pd.DataFrame({"customer": row, "value": amounts})
    log = pd.DataFrame({"auction": row // 4, "bidder": rng.integers(50_000, size=ROW_COUNT), "bid": amounts})
    games = pd.DataFrame(
        {"theta_fee": rng.integers(20, size=ROW_COUNT) / 20, "revenue": amounts}
        | {f"strategy_{player}": rng.choice(["low", "middle", "high"], ROW_COUNT) for player in (1, 2, 3)}
        | {f"utility_{player}": rng.random(ROW_COUNT).round(4) for player in (1, 2, 3)}
    )

    def read_values(file: str) -> object:
        return DataTable(file, known="value").read_numbers("value", low=0)

    def read_log(file: str) -> object:
        return read_bid_log(CsvValues(path=file, kind="second_price_bids"))

    return [
        time_reader("values, read and checked", path, values, read_values),
        time_reader(
            "the same with semicolons and decimal commas", path, values, read_values, sep=";", decimal=","
        ),
        time_reader("second-price log, grouped and split", path, log, read_log),
        time_reader(
            "table of games, grouped by design and profile", path, games, lambda file: TabularGame(path=file)
        ),
    ]


def measure_parquet_log(path: Path) -> Metric:
    rng, auction = np.random.default_rng(8), np.arange(PARQUET_ROW_COUNT) // 4
    log = pl.DataFrame(
        {
            "auction": auction,
            "bidder": rng.integers(50_000, size=PARQUET_ROW_COUNT),
            "bid": rng.lognormal(3, 1, PARQUET_ROW_COUNT).round(2),
            "segment": rng.integers(10_000, size=PARQUET_ROW_COUNT // 4)[auction],
        }
    )
    log.with_columns(segment=pl.format("site_{}", "segment")).write_parquet(path)
    del log

    def read_log() -> None:
        table = DataTable(path, text="segment")
        table.read_numbers("bid", low=0)
        for name in ("auction", "bidder", "segment"):
            table.factorize_column(name)

    cpu_seconds = measure_min_seconds(read_log, clock=time.process_time)
    return Metric("20 million bids in Parquet: read, checked and ids encoded", cpu_seconds, "s", maximum=8.0)


def time_subprocess_request(sample_count: int) -> Metric:
    command = [sys.executable, "-S", "-c", STUB_PROGRAM % (sample_count, sample_count)]
    profiles = np.zeros((200, 2), np.int64)
    with closing(
        SubprocessSimulator(command=command, parameters={"fee": [0, 1]}, strategies=["a"], players=2)
    ) as game:
        seconds = measure_min_seconds(
            lambda: game.simulate((0.5,), profiles, RandomStream(0).take_slice(sample_count))
        ) / len(profiles)
    restart_seconds = measure_min_seconds(
        lambda: json.loads(subprocess.check_output(command, input=b"{}\n")), repeat_count=10
    )
    detail = f"starting the program for each request takes {restart_seconds * 1e6:,.0f} µs"
    name = f"domain=command: a request for {sample_count:,} draw{'s' * (sample_count > 1)}"
    return Metric(name, seconds * 1e6, "µs", maximum=restart_seconds * 1e6 / 10, detail=detail)


def time_python_call() -> Metric:
    game, profiles = ShadingGame(), np.ones((200, 2), np.int64)
    adapted = adapt_simulator(game)
    seconds = measure_min_seconds(
        lambda: adapted.simulate((0.5,), profiles, RandomStream(0).take_slice(BATCH_SIZE))
    ) / len(profiles)
    baseline_seconds = measure_min_seconds(
        lambda: game.simulate({"reserve": 0.5}, game.strategies, np.random.default_rng(0), BATCH_SIZE), 200
    )
    detail = f"calling the example's class directly takes {baseline_seconds * 1e6:.0f} µs"
    return Metric(f"domain=custom: a call for {BATCH_SIZE:,} draws", seconds * 1e6, "µs", detail=detail)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        metrics = benchmark_csv_files(Path(directory) / "data.csv")
        metrics.append(measure_parquet_log(Path(directory) / "bids.parquet"))
    record_metrics(
        "files",
        "Your own files and simulators",
        "Best of three: CPU time for files, elapsed time for simulators. "
        "Files are simulated; bare pandas parses them and does nothing else. The "
        "program answers at once, for two players, so its figures are the cost of the checked protocol.",
        [*metrics, time_subprocess_request(1), time_subprocess_request(BATCH_SIZE), time_python_call()],
    )


if __name__ == "__main__":
    main()
