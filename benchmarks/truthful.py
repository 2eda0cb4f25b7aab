"""The revenue that the exactly truthful searches reach with their defaults, and the linear program's time."""

import time
from typing import Any

import torch

from benchmarks.harness import Metric, record_metrics
from emdcli.certification.optima import find_known_optimum
from emdcli.certification.regret.audit import RegretAudit
from emdcli.domains.multi_item import MultiItem
from emdcli.learning.lp.solver import LpMechanismSolver
from emdcli.learning.protocols import AuctionSearch
from emdcli.learning.truthful.ama import AmaSearch
from emdcli.learning.truthful.menu import MenuSearch
from emdcli.runtime.context import ExecutionContext
from emdcli.values.discrete import DiscreteValues
from emdcli.values.uniform import UniformValues

CONTEXT = ExecutionContext(seed=101)
AUDIT = RegretAudit(samples=200, revenue_samples=10_000_000, seed=101)
VII = MultiItem(demand="combinatorial", values=UniformValues(low=1, high=2, bundle=1))
VIII = MultiItem(demand="combinatorial", values=UniformValues(low=1, high=[[2, 2], [5, 5]], bundle=1))


def train_and_audit(search: AuctionSearch, setting: MultiItem) -> tuple[dict[str, Any], float, str]:
    """Return the summary, the search's CPU seconds, and the revenue's interval and regret as text."""
    start = time.process_time()
    mechanism = search.build_mechanism(setting, CONTEXT)
    training = search.fit_mechanism(mechanism, setting, CONTEXT)
    seconds = time.process_time() - start
    summary = training.to_summary() | AUDIT.certify_mechanism(mechanism, setting, CONTEXT).to_summary()
    revenue, regret = summary["revenue"], summary["regret"]["mean"]
    detail = f"revenue in [{revenue['low']:.4f}, {revenue['high']:.4f}] at audited regret {regret:.2g}"
    return summary, seconds, detail


def benchmark_menu(name: str, setting: MultiItem, minimum: float | None = None) -> list[Metric]:
    summary, seconds, detail = train_and_audit(MenuSearch(), setting)
    optimum = find_known_optimum(setting)
    assert optimum is not None
    share = 100 * summary["revenue"]["mean"] / optimum.revenue
    return [
        Metric(f"menu, {name}: share of the optimum", share, "%", minimum, detail=detail),
        Metric(f"menu, {name}: training", seconds, "CPU-s", maximum=60),
    ]


def benchmark_ama(
    name: str, setting: MultiItem, variant: str, peer: str, minimum: float | None = None
) -> list[Metric]:
    summary, seconds, detail = train_and_audit(AmaSearch(variant=variant), setting)
    label = f"ama ({variant}), {name}"
    return [
        Metric(f"{label}: revenue", summary["revenue"]["mean"], "", minimum, detail=f"{detail}; {peer}"),
        Metric(f"{label}: training", seconds, "CPU-s", maximum=120),
    ]


def benchmark_linear_programs() -> list[Metric]:
    yao, _, yao_detail = train_and_audit(LpMechanismSolver(), MultiItem(values=DiscreteValues()))
    binned, seconds, detail = train_and_audit(
        LpMechanismSolver(bins=5, rounding="middle"), MultiItem(items=3)
    )
    detail += (
        f" and IR violation {binned['ir_violation']['mean']:.2g}; "
        "published: 1.53 at 0.019 and 0.027, in 69 hours"
    )
    return [
        Metric("lp, Yao's setting: value", yao["program_value"], "", 3.125 - 1e-6, 3.125 + 1e-6, yao_detail),
        Metric("lp, 2x3 with 5 bins: solving", seconds, "CPU-s", detail=detail),
    ]


def main() -> None:
    torch.set_num_threads(1)
    metrics = [
        *benchmark_menu("1x2", MultiItem(bidders=1), 99.7),
        *benchmark_menu("1x3", MultiItem(bidders=1, items=3), 99.7),
        *benchmark_menu(
            "1x2 unit demand U[2, 3]",
            MultiItem(bidders=1, demand="unit", values=UniformValues(low=2, high=3)),
        ),
        *benchmark_menu("1x10", MultiItem(bidders=1, items=10)),
        *benchmark_ama("2x2", MultiItem(), "lottery", "the talk's best AMA: 0.862", 0.866),
        *benchmark_ama("2x2", MultiItem(), "vvca", "published: 0.860"),
        *benchmark_ama("VII", VII, "symmetric", "published: 2.765"),
        *benchmark_ama("VIII", VIII, "vvca", "published: 4.209"),
        *benchmark_linear_programs(),
    ]
    method = (
        "Default settings on one thread, with a seed that was not used for tuning. Revenue is measured on "
        "10 million fresh profiles (95% interval), and regret by the audit on 200."
    )
    record_metrics("truthful", "Exactly truthful auctions", method, metrics)


if __name__ == "__main__":
    main()
