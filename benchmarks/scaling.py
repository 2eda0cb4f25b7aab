"""Every domain, search, equilibrium and certifier at a small size and at a large one.

With the argument `growth`, only `GROWTH_CASES` run, and the other recorded metrics are kept.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import Metric, read_metrics, record_metrics
from benchmarks.timing import time_command
from emdcli import load_mechanism
from emdcli.storage.run_directory import RunDirectory

EXAMPLES = Path(__file__).parents[1] / "examples"
MAX_MEGABYTES = 2048
SIZES = ("small", "large")
ADX = "domain=adx domain.users=700"
FIXED = f"{ADX} search=fixed search.theta=[0.7,0.9,0.7,0.9,0.7,0.9,0.7,0.9] measure.samples=2000"
TABLE_RANGES = "domain.objective_range=[0,1] domain.utility_range=[0,1]"
SHORT_TRAINING = "search.steps=30 certifier=none"
SAVED_MECHANISM = "search=load search.path=saved/mechanism.npz"
SAVED = f"{SAVED_MECHANISM} certifier.revenue_samples=20000 certifier.equilibrium=false"

# Shared overrides, the key that is scaled, and its small and large values. Large is ten times the usual size,
# or as near as the component's stated limit allows.
CASES = [
    ("domain=fpa values=scipy values.name=gamma values.shapes=[2] values.cap=9", "domain.bidders", 3, 20),
    ("domain=fpa values=csv", "values.path", "2000.csv", "200000.csv"),
    ("domain=adx search=random search.budget=20", "domain.users", 200, 5000),
    ("domain=multi_item search=random search.budget=20", "domain.items", 2, 20),
    ("domain=custom domain._target_=shading_game.ShadingGame search=random", "search.budget", 10, 200),
    ("-cd conf domain=shading search=random search.budget=10", "measure.samples", 500, 50000),
    (f"domain=table domain.symmetric=true {TABLE_RANGES}", "domain.path", "games.csv", "many_games.csv"),
    ("domain=fpa domain.bidders=4 search=exhaustive", "search.grid", 11, 1010),
    *[
        (f"{ADX} measure.samples=500 search={name}", "search.budget", 20, 1000)
        for name in ("gp", "gp_m", "gp_n", "adaptive")
    ],
    (f"{ADX} measure.samples=500 search=skopt", "search.budget", 12, 30),
    *[
        (f"{FIXED} equilibrium={name}", "domain.agents", 3, 40)
        for name in ("scc", "sink", "nash", "mixed", "cce", "ce", "alpharank")
    ],
    *[
        (f"search={name} domain.bidders=3 {SHORT_TRAINING}", "domain.items", 2, 20)
        for name in ("regretnet", "regretnet_paper", "proportionnet", "certifiable", "ama")
    ],
    (f"search=sinkhorn domain.demand=unit {SHORT_TRAINING}", "domain.items", 2, 20),
    (f"search=menu {SHORT_TRAINING}", "domain.items", 2, 20),
    ("search=lp values.high=3 certifier=none", "search.bins", 3, 10),
    *[
        (f"{SAVED} certifier={name}", "certifier.samples", 100, 10000)
        for name in ("audit", "gradient", "bnb")
    ],
    (f"{SAVED} certifier=milp", "certifier.samples", 2, 20),
    (f"{SAVED} certifier=global", "certifier.samples", 20, 2000),
]

MAX_GROWTH = 12
GROWTH_PREFIX = "Ten times the size"
LOG = "domain=fpa values=csv values.reserve=0 values.bidder_column=null values.kind="
SEALED_BID = "domain=sealed_bid search=exhaustive"
ROLES = "domain.roles={buyer:{players:1},seller:{players:1}}"
SHORT_AUDIT = "certifier.samples=10 certifier.revenue_samples=20000"

# As `CASES`, but the large value is exactly ten times the size of the small one.
GROWTH_CASES = [
    *[
        (f"{LOG}{kind}_bids", "values.path", f"{kind}_20000.csv", f"{kind}_200000.csv")
        for kind in ("second_price", "ascending", "first_price")
    ],
    (
        f"{LOG}second_price_bids values.segment_columns=[slot]",
        "values.path",
        "second_price_20000.csv",
        "second_price_200000.csv",
    ),
    (f"{SEALED_BID} search.grid=5", "domain.bidders", 2, 20),
    (f"{SEALED_BID} domain.format=all_pay", "search.grid", 3, 30),
    (f"search=tariff domain.bidders=2 search.rounds=2 search.steps=50 {SHORT_AUDIT}", "domain.items", 2, 20),
    (
        f"search=assignment domain.bidders=3 domain.demand=unit search.steps=50 {SHORT_AUDIT}",
        "domain.items",
        2,
        20,
    ),
    (f"{SAVED_MECHANISM} certifier.samples=10", "certifier.revenue_samples", 20_000, 200_000),
    (f"domain=table {ROLES} {TABLE_RANGES}", "domain.path", "roles_10.csv", "roles_100.csv"),
    ("domain=fpa +constraints.fill_rate.min=0.9", "search.grid", 51, 510),
    ("domain=fpa +constraints.fill_rate.min=0.9 search=adaptive", "search.budget", 20, 200),
    (f"{ADX} measure.samples=500 search=adaptive", "search.budget", 100, 1000),
]


def time_run(line: str, directory: Path, output_name: str) -> Metric:
    timing = time_command(f"run {line} out={output_name}", directory)
    library_seconds = sum(RunDirectory(directory / output_name).read_summary()["seconds"].values())
    memory = f"{timing.megabytes:.0f} MB" + (", over the target" if timing.megabytes > MAX_MEGABYTES else "")
    return Metric(line, timing.seconds, "s", detail=f"{library_seconds:.1f} s in the library; {memory}")


def measure_growth(line: str, key: str, sizes: list[object], directory: Path) -> list[Metric]:
    """Return the large run's time in the library and peak memory, each over the small run's."""
    seconds, megabytes = [], []
    for size in sizes:
        output_directory = Path(tempfile.mkdtemp(dir=directory))
        timing = time_command(f"run {line} {key}={size} out={output_directory}", directory)
        seconds.append(sum(RunDirectory(output_directory).read_summary()["seconds"].values()))
        megabytes.append(timing.megabytes)
    name = f"{GROWTH_PREFIX}, {line} {key}={sizes[0]} to {sizes[1]}"
    return [
        Metric(
            f"{name}: {quantity}",
            large / small,
            "×",
            maximum=MAX_GROWTH,
            detail=f"{small:.4g} to {large:.4g} {unit}",
        )
        for quantity, unit, (small, large) in (("time", "s", seconds), ("memory", "MB", megabytes))
    ]


def write_bid_logs(directory: Path, auction_count: int, bidder_count: int = 3) -> None:
    """Write a log of each kind, with uniform values and one slot per 200 auctions."""
    values = np.sort(np.random.default_rng(7).random((auction_count, bidder_count)))
    auctions = np.arange(auction_count).repeat(bidder_count)
    bids_by_kind = {
        "second_price": values,
        "ascending": np.minimum(values, values[:, -2:-1] + 0.001),
        "first_price": values * (1 - 1 / bidder_count),
    }
    for kind, bids in bids_by_kind.items():
        log = pd.DataFrame({"auction": auctions, "slot": auctions // 200, "bid": bids.ravel().round(6)})
        log.to_csv(directory / f"{kind}_{auction_count}.csv", index=False)


def write_inputs(directory: Path) -> None:
    shutil.copytree(EXAMPLES, directory, dirs_exist_ok=True)
    for row_count in (2000, 200_000):
        values = np.random.default_rng(7).gamma(2, size=row_count)
        pd.DataFrame({"value": values}).to_csv(directory / f"{row_count}.csv", index=False)
    games = pd.read_csv(directory / "games.csv")
    copies = [games.assign(theta_reserve=games["theta_reserve"] + shift / 1000) for shift in range(100)]
    pd.concat(copies).to_csv(directory / "many_games.csv", index=False)
    swapped_columns = {f"{name}_{i}": f"{name}_{3 - i}" for name in ("strategy", "utility") for i in (1, 2)}
    for copy_count in (10, 100):  # Two roles need each profile in both orders.
        table = pd.concat(copies[:copy_count])
        table = pd.concat([table, table.rename(columns=swapped_columns)])
        table.to_csv(directory / f"roles_{copy_count}.csv", index=False)
    for auction_count in (20_000, 200_000):
        write_bid_logs(directory, auction_count)
    overrides = "search.payment=linear search.hidden=[16,16] search.steps=300 certifier=none"
    time_command(f"run setting=1x2 search=certifiable {overrides} out=saved", directory)


def time_follow_up_commands(directory: Path, size: str) -> list[Metric]:
    def find_run_name(search: str) -> str:
        return next(
            f"{index}-{size}" for index, case in enumerate(CASES) if f"search={search}" in case[0].split()
        )

    metrics = [
        Metric(
            f"{command} of the {size} gp run",
            time_command(f"{command} {find_run_name('gp')}", directory).seconds,
            "s",
        )
        for command in ("report", "resume")
    ]
    load_mechanism(directory / "saved/mechanism.npz")  # Imports torch.
    start_time = time.perf_counter()
    load_mechanism(directory / find_run_name("regretnet") / "mechanism.npz")
    load_metric = Metric(
        f"load_mechanism of the {size} RegretNet", 1000 * (time.perf_counter() - start_time), "ms"
    )
    run_names = " ".join(f"{index}-{size}" for index in range(len(CASES)))
    report_seconds = time_command(f"report {run_names}", directory).seconds
    return [*metrics, load_metric, Metric(f"report of all {len(CASES)} {size} runs", report_seconds, "s")]


def main(is_growth_only: bool) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        write_inputs(directory)
        if is_growth_only:
            metrics = [
                metric for metric in read_metrics("scaling") if not metric.name.startswith(GROWTH_PREFIX)
            ]
        else:
            metrics = [
                time_run(f"{line} {key}={size}", directory, f"{index}-{name}")
                for index, (line, key, *sizes) in enumerate(CASES)
                for name, size in zip(SIZES, sizes, strict=True)
            ]
            metrics += [metric for size in SIZES for metric in time_follow_up_commands(directory, size)]
        for line, key, *sizes in GROWTH_CASES:
            time_command(f"run {line} {key}={sizes[0]}", directory)  # Compiles any kernel.
            metrics += measure_growth(line, key, sizes, directory)
    method = (
        "Wall time of `emd run`, once each, on settings that nothing was tuned for. The time in the library "
        "is that of the search and the certifier, which is what a caller from Python pays; the rest is "
        "start-up and the report. Training is cut to 30 steps, since its time is proportional to them. "
        "Growth is the ratio of the times in the library, and of the peak memory of the largest process."
    )
    record_metrics("scaling", "Every component, small and large", method, metrics)


if __name__ == "__main__":
    main("growth" in sys.argv[1:])
