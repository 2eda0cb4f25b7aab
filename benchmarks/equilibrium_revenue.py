"""The default RegretNets' revenue in equilibrium, and the CPU time that measuring it adds."""

import sys
import time
from dataclasses import replace
from pathlib import Path

import torch

from benchmarks.harness import Metric, record_metrics
from emdcli.certification.regret.audit import RegretAudit
from emdcli.certification.regret.equilibrium_revenue.game import BayesianGame
from emdcli.certification.regret.equilibrium_revenue.measurement import measure_equilibrium_revenue
from emdcli.domains.multi_item import MultiItem
from emdcli.learning.regret.regretnet import RegretNetSearch
from emdcli.learning.truthful.ama import AmaSearch
from emdcli.mechanisms.base import Mechanism
from emdcli.mechanisms.serialization import read_mechanism
from emdcli.runtime.context import ExecutionContext
from emdcli.statistics.formatting import format_interval

CONTEXT = ExecutionContext(device="cpu")
AUDIT = RegretAudit(samples=50, equilibrium=False)
TOLERANCE = 0.004
SINGLE_BIDDER_OPTIMUM = (12 + 2 * 2**0.5) / 27


def get_network(setting: MultiItem, step_count: int | None, directory: Path | None) -> Mechanism:
    """Read `regretnet_NxM*/mechanism.npz` from `directory`, or train the network if that is None."""
    if directory:
        return read_mechanism(
            next(directory.glob(f"regretnet_{setting.bidders}x{setting.items}*/mechanism.npz"))
        )
    search = RegretNetSearch(steps=step_count)
    mechanism = search.build_mechanism(setting, CONTEXT)
    search.fit_mechanism(mechanism, setting, CONTEXT)
    return mechanism


def measure_mechanism(
    name: str, mechanism: Mechanism, setting: MultiItem, audit: RegretAudit = AUDIT
) -> tuple[Metric, Metric, float]:
    """Return the metrics of revenue in equilibrium and of time, without targets, and the truthful revenue."""
    certificate = audit.certify_mechanism(mechanism, setting, CONTEXT)
    start = time.process_time()
    game = BayesianGame(mechanism=mechanism, setting=setting)
    result = measure_equilibrium_revenue(
        game, certificate.revenue, None, AUDIT.revenue_samples, AUDIT.delta, CONTEXT
    )
    seconds = time.process_time() - start
    if not result.is_converged:
        raise SystemExit(f"{name}: the solve did not converge: {result}")
    detail = (
        f"{format_interval(*result.revenue)}, utility loss {result.utility_loss:.1e}; under truthful bids "
        f"{format_interval(*certificate.revenue)}, regret {certificate.regret.mean:.2g}"
    )
    return (
        Metric(f"{name}: revenue in equilibrium", result.revenue.mean, detail=detail),
        Metric(f"{name}: added time", seconds, "CPU-s", detail=result.method),
        certificate.revenue.mean,
    )


def main(directory: Path | None) -> None:
    torch.set_num_threads(1)
    metrics = []
    for bidder_count, expected, maximum, max_seconds in (
        (1, 0.546, SINGLE_BIDDER_OPTIMUM, None),
        (2, 0.874, 0.874 + TOLERANCE, 10),
    ):
        setting = MultiItem(bidders=bidder_count, items=2)
        network = get_network(setting, None, directory)
        revenue, seconds, _ = measure_mechanism(f"{bidder_count}x2 RegretNet", network, setting)
        metrics += [
            replace(revenue, minimum=expected - TOLERANCE, maximum=maximum),
            replace(seconds, maximum=max_seconds),
        ]
    search = AmaSearch(steps=100)
    auction = search.build_mechanism(setting, CONTEXT)
    search.fit_mechanism(auction, setting, CONTEXT)
    revenue, _, truthful_revenue = measure_mechanism("2x2 affine maximiser", auction, setting)
    metrics.append(
        Metric(
            "2x2 affine maximiser, through the solver: change in revenue",
            revenue.value - truthful_revenue,
            "",
            -1e-4,
            1e-4,
            revenue.detail,
        )
    )
    setting = MultiItem(bidders=3, items=10)
    small_audit = replace(AUDIT, samples=10, revenue_samples=50_000)
    revenue, seconds, _ = measure_mechanism(
        "3x10 RegretNet, 800 steps", get_network(setting, 800, directory), setting, small_audit
    )
    metrics += [revenue, replace(seconds, maximum=30)]
    method = (
        "The solver at its default budget, on one thread; times are CPU times on a loaded machine. The 1x2 "
        "and 2x2 networks are the defaults, and the 1x2 one may not exceed the optimum, 0.5492. The 3x10 "
        "network is trained for only 800 steps: it times the solver, and its revenue is not the default "
        "network's. Regret is the audit's mean on 50 profiles (10 for 3x10). Intervals leave out the "
        "solver's error."
    )
    record_metrics("equilibrium_revenue", "Learned auctions in equilibrium", method, metrics)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
