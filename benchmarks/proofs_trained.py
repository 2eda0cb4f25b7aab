"""Proving the regret of networks that were just trained with default settings."""

import time
from collections.abc import Iterator

import torch

from benchmarks.harness import Metric, record_metrics
from emdcli.certification.regret.audit import RegretAudit
from emdcli.certification.regret.bnb import BranchAndBoundCertifier
from emdcli.domains.multi_item import MultiItem
from emdcli.learning.protocols import AuctionSearch
from emdcli.learning.regret.certifiable import CertifiableSearch
from emdcli.learning.regret.regretnet import RegretNetSearch
from emdcli.runtime.context import ExecutionContext

CONTEXT = ExecutionContext(seed=7, worker_count=2)


def benchmark_network(
    name: str, search: AuctionSearch, setting: MultiItem, sample_count: int, has_targets: bool
) -> Iterator[Metric]:
    mechanism = search.build_mechanism(setting, CONTEXT)
    search.fit_mechanism(mechanism, setting, CONTEXT)
    BranchAndBoundCertifier(boxes=1).create_regret_evaluator(mechanism)(mechanism.high[None], 0)
    start = time.perf_counter()
    certificate = BranchAndBoundCertifier(samples=sample_count).certify_mechanism(mechanism, setting, CONTEXT)
    seconds, regret = time.perf_counter() - start, certificate.regret
    assert regret.mean_upper_bound and regret.gradient_ascent_mean is not None
    assert regret.open_gap_count is not None
    audited = RegretAudit(samples=sample_count, revenue_samples=1, equilibrium=False).certify_mechanism(
        mechanism, setting, CONTEXT
    )
    yield Metric(
        f"{name}: time for {sample_count:,} profiles",
        seconds,
        "s",
        maximum=120 if has_targets else None,
        detail=f"{1e3 * regret.mean_seconds:.1f} ms a row; revenue {certificate.revenue.mean:.4f} "
        f"at a mean bound of {regret.mean_upper_bound:.6f}",
    )
    yield Metric(f"{name}: brackets still open", regret.open_gap_count, maximum=0 if has_targets else None)
    yield Metric(
        f"{name}: the audit's mean over the mean bound",
        100 * audited.regret.mean / regret.mean_upper_bound,
        "%",
        minimum=95 if has_targets else None,
        detail=f"gradient ascent: {100 * regret.gradient_ascent_mean / regret.mean_upper_bound:.0f}%",
    )


def main() -> None:
    torch.set_num_threads(1)
    cases: list[tuple[str, AuctionSearch, MultiItem, int, bool]] = [
        ("RegretNet 2x2", RegretNetSearch(), MultiItem(bidders=2, items=2), 1000, True),
        (
            "RegretNet 2x2, unit demand",
            RegretNetSearch(),
            MultiItem(bidders=2, items=2, demand="unit"),
            100,
            False,
        ),
        ("RegretNet 2x3", RegretNetSearch(), MultiItem(bidders=2, items=3), 20, False),
        ("Certifiable 2x2", CertifiableSearch(), MultiItem(bidders=2, items=2), 1000, False),
    ]
    record_metrics(
        "proofs_trained",
        "Proving regret on our own networks",
        "Wall time of `certifier=bnb` on two threads at a gap of 1e-4, with revenue and gradient ascent but "
        "without compilation. The audit sees the same profiles. A bound may exceed the true regret by "
        "the gap, which is an eighth of these means.",
        [metric for case in cases for metric in benchmark_network(*case)],
    )


if __name__ == "__main__":
    main()
