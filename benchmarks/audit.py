"""The fraction of certified regret that the audit finds, beside gradient ascent, and its CPU time."""

import time
from pathlib import Path

import pandas as pd
import torch

from benchmarks.harness import REFERENCE_DATA, Metric, record_metrics
from emdcli.certification.regret.audit import RegretAudit
from emdcli.domains.multi_item import MultiItem
from emdcli.learning.regret.regretnet import RegretNetSearch
from emdcli.mechanisms.serialization import read_mechanism
from emdcli.runtime.context import ExecutionContext


def measure_regret_found(path: Path) -> Metric:
    mechanism, rows = read_mechanism(path), path.with_suffix(".csv")
    setting = MultiItem(bidders=mechanism.shape.bidder_count, items=mechanism.shape.item_count)
    audit = RegretAudit(profiles=str(rows), revenue_samples=1000, equilibrium=False)
    regret = audit.certify_mechanism(mechanism, setting, ExecutionContext()).regret
    published = pd.read_csv(rows)[["certified_regret", "empirical_regret"]].mean()
    certified, ascent = published["certified_regret"], published["empirical_regret"]
    detail = (
        f"the authors' gradient ascent: {100 * ascent / certified:.0f}%; "
        f"{1000 * regret.mean_seconds:.1f} ms a row over {regret.row_count:,} rows"
    )
    return Metric(f"{path.stem}: regret found", 100 * regret.mean / certified, "%", 98, detail=detail)


def time_default_audit(bidder_count: int, item_count: int, fraction: float, maximum: float) -> Metric:
    """The cost does not depend on the weights, so the default network is left untrained."""
    setting = MultiItem(bidders=bidder_count, items=item_count)
    mechanism = RegretNetSearch().build_mechanism(setting, ExecutionContext()).eval()
    audit = RegretAudit(
        samples=round(fraction * RegretAudit.default_sample_count),
        revenue_samples=round(fraction * RegretAudit.revenue_samples),
        equilibrium=False,
    )
    start = time.process_time()
    audit.certify_mechanism(mechanism, setting, ExecutionContext())
    seconds = (time.process_time() - start) / fraction
    detail = "" if fraction == 1 else f"scaled up from {fraction:.0%} of the profiles"
    return Metric(
        f"Default audit of a {bidder_count}x{item_count} RegretNet", seconds, "CPU-s", None, maximum, detail
    )


def main() -> None:
    torch.set_num_threads(1)
    networks = sorted((REFERENCE_DATA / "certified").glob("*.npz"))
    if not networks:
        raise SystemExit(f"skipped: the authors' certified networks are not in {REFERENCE_DATA}")
    metrics = [measure_regret_found(path) for path in networks]
    metrics += [
        time_default_audit(2, 2, 1, 10),
        time_default_audit(1, 10, 0.25, 30),
        time_default_audit(5, 10, 0.05, 300),
    ]
    method = (
        "`certifier=audit` with its defaults on one thread, on every row that Curry et al. (2020) certified "
        "with Gurobi: the mean regret found, as a share of theirs. The search was tuned on 250 rows of each "
        "network. A default audit is 1,000 profiles for regret and 500,000 for revenue."
    )
    record_metrics("audit", "The audit", method, metrics)


if __name__ == "__main__":
    main()
