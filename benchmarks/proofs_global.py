"""The worst regret over all profiles of the authors' two-bidder networks. Takes up to six minutes."""

from collections.abc import Iterator

import torch

from benchmarks.harness import REFERENCE_DATA, Metric, record_metrics
from emdcli.certification.regret.global_regret import GlobalRegretCertifier
from emdcli.runtime.context import ExecutionContext
from reference.certified_networks import NETWORK_NAMES, load_certified_network


def benchmark_network(name: str) -> Iterator[Metric]:
    network = load_certified_network(REFERENCE_DATA, name).network
    GlobalRegretCertifier(boxes=1).compute_global_bounds(network, ExecutionContext())
    bounds = GlobalRegretCertifier().compute_global_bounds(network, ExecutionContext(worker_count=2))
    lower, upper = bounds.lower_bound, bounds.upper_bound
    detail = f"[{lower:.5f}, {upper:.5f}], {'open' if bounds.is_gap_open else 'closed'}"
    yield Metric(f"{name}: the bound's excess", 100 * (upper / lower - 1), "%", maximum=10, detail=detail)
    yield Metric(f"{name}: time", bounds.seconds, "s", maximum=120, detail=f"{bounds.box_count:,} boxes")


def main() -> None:
    torch.set_num_threads(1)
    record_metrics(
        "proofs_global",
        "The worst regret of any profile, with two bidders",
        "`certifier=global` with its default limits, over both bidders; wall time on two threads.",
        [metric for name in NETWORK_NAMES if name.startswith("2x2") for metric in benchmark_network(name)],
    )


if __name__ == "__main__":
    main()
