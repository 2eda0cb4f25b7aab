"""Accuracy and CPU time of the Bayes-Nash solver, against closed forms and the published peers."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Metric, record_metrics
from emdcli.domains.sealed_bid import SealedBidAuction
from emdcli.games.bayes_nash.distributions import QuantileTable
from emdcli.games.bayes_nash.first_price import compute_reserve_curve
from emdcli.games.design_space import Theta
from emdcli.runtime.random_streams import RandomStream
from emdcli.values.uniform import UniformValues
from reference.bayes_nash import (
    CLOSED_FORMS,
    LLG_CLOSED_FORMS,
    measure_bid_error,
    solve_differential_equations,
)

SEED = 1001
FRESH_DRAWS = RandomStream(SEED, held_out=True).take_slice(8192)
PEER_DETAILS = {"LLG nearest-VCG": ("CA-BNE: 0.00038", "CA-BNE: 15.7 s")}
# An all-pay reserve r admits the values above √r, so the optimal threshold 0.5 needs r = 0.25.
OPTIMAL_RESERVES = {"first_price": 0.5, "second_price": 0.5, "all_pay": 0.25}


def solve_and_verify(domain: SealedBidAuction, theta: Theta) -> tuple[float, float]:
    """Return the CPU seconds for both steps, and the largest ratio of a verified loss to its tolerance."""
    start_time = time.process_time()
    losses = domain.measure_utility_losses(theta, FRESH_DRAWS, 0.05)
    return time.process_time() - start_time, max(loss.loss.mean / loss.tolerance for loss in losses)


def measure_closed_forms() -> list[Metric]:
    metrics = []
    for cases, max_error, max_seconds in ((CLOSED_FORMS, 0.001, 0.5), (LLG_CLOSED_FORMS, 0.0001, 1.5)):
        for name, (settings, theta, bid_functions) in cases.items():
            domain = SealedBidAuction(**settings)
            seconds, _ = solve_and_verify(domain, theta)
            error = measure_bid_error(domain.find_equilibria(theta), bid_functions)
            peer_error, peer_time = PEER_DETAILS.get(name, ("", ""))
            metrics.append(Metric(f"RMS bid error, {name}", error, maximum=max_error, detail=peer_error))
            metrics.append(
                Metric(f"Solve and verify, {name}", seconds, "s", maximum=max_seconds, detail=peer_time)
            )
    name, domain, start_time = (
        "uniform price, 2 bidders, 2 units",
        SealedBidAuction(format="uniform_price"),
        time.process_time(),
    )
    revenue = domain.find_equilibria((0.0,)).selected.revenue
    metrics.append(Metric(f"Solve, {name}", time.process_time() - start_time, "s", maximum=0.5))
    metrics.append(Metric(f"Revenue of the worst equilibrium, {name}", revenue, maximum=0.001))
    metrics.append(Metric(f"Loss over its tolerance, {name}", solve_and_verify(domain, (0.0,))[1], maximum=1))
    highs = [1.0, 1.1, 1.25]
    solution = SealedBidAuction(
        bidders=3, values=UniformValues(high=[[high] for high in highs])
    ).find_equilibria((0.0,))
    error = measure_bid_error(solution, solve_differential_equations(highs))
    return [
        *metrics,
        Metric("RMS difference from the differential equations, 3 unequal bidders", error, maximum=0.001),
    ]


def measure_large_games() -> list[Metric]:
    gsp: dict[str, Any] = {"format": "gsp", "bidders": 5, "click_rates": [1.0, 0.6, 0.3]}
    games = {
        "first price, 10 bidders from U[0, 1] to U[0, 2]": (
            SealedBidAuction(bidders=10, values=UniformValues(high=np.linspace(1, 2, 10)[:, None].tolist())),
            (0.0,),
        ),
        "gsp, 5 equal bidders": (SealedBidAuction(**gsp), (0.0, 1.0)),
        "gsp, 5 bidders of unequal quality": (
            SealedBidAuction(**gsp, qualities=[1.0, 0.9, 0.8, 0.7, 0.6]),
            (0.1, 0.7),
        ),
    }
    metrics = []
    for name, (domain, theta) in games.items():
        seconds, loss_ratio = solve_and_verify(domain, theta)
        revenue_change = 100 * domain.find_equilibria(theta).selected.revenue_change
        metrics += [
            Metric(f"Solve and verify, {name}", seconds, "s", maximum=5),
            Metric(f"Loss over its tolerance, {name}", loss_ratio, maximum=1),
            Metric(f"Revenue change on the doubled grid, {name}", revenue_change, "%", maximum=0.2),
        ]
    return metrics


def measure_child_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_searches() -> list[Metric]:
    metrics = []
    for name, reserve in OPTIMAL_RESERVES.items():
        with tempfile.TemporaryDirectory() as directory:
            command = f"run domain=sealed_bid domain.format={name} measure.samples=100000 workers=1 out=run"
            start_seconds = measure_child_seconds()
            subprocess.run(
                [sys.executable, "-m", "emdcli", *command.split()],
                cwd=directory,
                stdout=subprocess.DEVNULL,
                check=True,
            )
            seconds = measure_child_seconds() - start_seconds
            summary = json.loads((Path(directory) / "run" / "summary.json").read_bytes())
        revenue = summary["revenue"]
        interval = f"[{revenue['low']:.4f}, {revenue['high']:.4f}]; the optimum is 5/12"
        metrics += [
            Metric(f"Search over 101 reserves, {name}", seconds, "s", maximum=10),
            Metric(
                f"Reserve found, {name}", summary["theta"][0], minimum=reserve - 0.05, maximum=reserve + 0.05
            ),
            Metric(
                f"Revenue, {name}",
                revenue["mean"],
                minimum=5 / 12 - 0.005,
                maximum=5 / 12 + 0.005,
                detail=interval,
            ),
        ]
    return metrics


def measure_reserve_curve() -> Metric:
    rng = np.random.default_rng(SEED)
    tables = [QuantileTable.from_samples(rng.lognormal(mean, 0.5, 5000)) for mean in (0.0, 0.5)]
    start_time = time.process_time()
    compute_reserve_curve(tables, [2, 2], np.linspace(0, 4, 101))
    return Metric(
        "First-price revenue at 101 reserves, 2 empirical distributions",
        time.process_time() - start_time,
        "s",
    )


def main() -> None:
    SealedBidAuction().find_equilibria((0.0,))  # Compiles the kernels and imports SciPy.
    SealedBidAuction(format="uniform_price").find_equilibria((0.9,))
    method = (
        "CPU time on one core of a loaded machine, once compiled; a solve includes all its starts and grids. "
        "Losses are verified on 8,192 fresh values, and their tolerance is 0.1% of the bidder's utility. "
        "Searches are CPU times of the whole command with 100,000 draws per reserve. CA-BNE is the solver of "
        "Bosshard, Bünz, Lubin and Seuken; its figures were measured separately."
    )
    metrics = [*measure_closed_forms(), *measure_large_games(), *measure_searches(), measure_reserve_curve()]
    record_metrics("bayes_nash", "Bayes-Nash equilibria", method, metrics)


if __name__ == "__main__":
    main()
