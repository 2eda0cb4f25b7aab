"""The time and quality of RegretNet's training and certification at 5x10 on a CUDA GPU."""

import time

import torch

from benchmarks.harness import Metric, describe_device, record_metrics
from emdcli.certification.regret.audit import RegretAudit
from emdcli.domains.multi_item import MultiItem
from emdcli.learning.regret.regretnet import RegretNetSearch
from emdcli.runtime.context import ExecutionContext

BUDGET = 0.005
RELEASE_SECONDS, RELEASE_REVENUE, RELEASE_REGRET = 750, 7.229, 0.0042
"""Recorded at commit cee515c on one core: 590 s of training and 162 s of audit, with the same seeds."""


def main() -> None:
    if not torch.cuda.is_available():
        print("skipped: there is no CUDA GPU")
        return
    torch.set_num_threads(1)
    setting, context = MultiItem(bidders=5, items=10), ExecutionContext(seed=1, device="cuda")
    search, times = RegretNetSearch(regret_budget=BUDGET), [time.perf_counter()]
    mechanism = search.build_mechanism(setting, context)
    search.fit_mechanism(mechanism, setting, context)
    times.append(time.perf_counter())
    RegretAudit(seed=1, equilibrium=False).certify_mechanism(mechanism, setting, context)
    times.append(time.perf_counter())
    certificate = RegretAudit(seed=1).certify_mechanism(mechanism, setting, context)
    times.append(time.perf_counter())
    assert certificate.equilibrium_revenue is not None
    revenue, equilibrium = certificate.revenue, certificate.equilibrium_revenue.revenue
    metrics = [
        Metric("Training", times[1] - times[0], "s"),
        Metric("Audit", times[2] - times[1], "s"),
        Metric(
            "Both: speed-up over the release on one core", RELEASE_SECONDS / (times[2] - times[0]), "×", 20
        ),
        Metric("Audit with revenue in equilibrium", times[3] - times[2], "s"),
        Metric(
            "Revenue under truthful bids",
            revenue.mean,
            minimum=round(0.995 * RELEASE_REVENUE, 3),
            detail=f"[{revenue.low:.4f}, {revenue.high:.4f}]; the release: {RELEASE_REVENUE}",
        ),
        Metric(
            "Mean regret", certificate.regret.mean, maximum=BUDGET, detail=f"the release: {RELEASE_REGRET}"
        ),
        Metric(
            "Revenue in equilibrium",
            equilibrium.mean,
            detail=f"[{equilibrium.low:.4f}, {equilibrium.high:.4f}]",
        ),
    ]
    method = (
        f"`setting=5x10 search=regretnet search.regret_budget={BUDGET}` on {describe_device()}. Wall times "
        f"include CUDA's start-up, but not Python's imports. The release took {RELEASE_SECONDS} s, as "
        "recorded on another machine. Intervals are 95%; regret is the audit's estimate."
    )
    record_metrics("gpu", "RegretNet on a GPU", method, metrics)


if __name__ == "__main__":
    main()
