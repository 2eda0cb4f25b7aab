"""Proving regret on the authors' networks, beside Gurobi's recorded times and our own integer program."""

import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
import torch

from benchmarks.harness import REFERENCE_DATA, Metric, record_metrics
from emdcli.certification.regret.bnb import BranchAndBoundCertifier
from emdcli.certification.regret.global_regret import GlobalRegretCertifier
from emdcli.certification.regret.milp import MilpCertifier
from emdcli.certification.regret.prover import RegretProver
from emdcli.runtime.context import ExecutionContext
from reference.certified_networks import (
    NETWORK_NAMES,
    WORST_CASE_REGRETS,
    CertifiedNetwork,
    load_certified_network,
    match_gurobi_regrets,
)

MILP_ROW_COUNTS = {"1x2_linear_reg": 5, "1x2_fraction_reg": 2, "2x2_linear_reg": 10}


def time_prover(
    certifier: RegretProver, case: CertifiedNetwork, selected_rows: pd.DataFrame
) -> tuple[float, float]:
    """Return CPU seconds per row, setup included, and the fraction of rows that agree with Gurobi."""
    start, match_count = time.process_time(), 0
    evaluate_regret, batch_size = (
        certifier.create_regret_evaluator(case.network),
        certifier.get_batch_size(case.network),
    )
    for bidder in selected_rows["bidder"].unique():
        rows = selected_rows[selected_rows["bidder"] == bidder]
        for batch in (rows[offset : offset + batch_size] for offset in range(0, len(rows), batch_size)):
            match_count += (
                match_gurobi_regrets(evaluate_regret(case.profiles[batch.index.to_numpy()], bidder), batch)
                .sum()
                .item()
            )
    return (time.process_time() - start) / len(selected_rows), match_count / len(selected_rows)


def benchmark_network(name: str) -> Iterator[Metric]:
    case = load_certified_network(REFERENCE_DATA, name)
    seconds, match_rate = time_prover(BranchAndBoundCertifier(), case, case.rows)
    gurobi_seconds = case.rows["solve_seconds"].mean()
    yield Metric(
        f"{name}: rows where bnb agrees", 100 * match_rate, "%", 100, detail=f"of {len(case.rows):,}"
    )
    yield Metric(
        f"{name}: bnb's speed over Gurobi's",
        gurobi_seconds / seconds,
        "×",
        minimum=10 if name == "1x2_linear_reg" else 1000,
        detail=f"{1e3 * seconds:.2f} ms a row against {gurobi_seconds:.3g} s",
    )
    if name in MILP_ROW_COUNTS:
        sample = case.rows.sample(MILP_ROW_COUNTS[name], random_state=np.random.default_rng(1))
        milp_seconds, match_rate = time_prover(MilpCertifier(seconds=600), case, sample)
        yield Metric(
            f"{name}: rows where milp agrees", 100 * match_rate, "%", 100, detail=f"of {len(sample)}"
        )
        target = 300 if name == "2x2_linear_reg" else None
        yield Metric(
            f"{name}: bnb's speed over milp's",
            milp_seconds / seconds,
            "×",
            target,
            detail=f"{milp_seconds:.2g} s a row",
        )
    if name in WORST_CASE_REGRETS:
        start = time.process_time()
        bounds = GlobalRegretCertifier().compute_global_bounds(case.network, ExecutionContext())
        seconds, interval = (
            time.process_time() - start,
            f"[{bounds.lower_bound:.5f}, {bounds.upper_bound:.5f}]",
        )
        yield Metric(f"{name}: global's time", seconds, "s", maximum=5)
        yield Metric(
            f"{name}: global's gap", bounds.upper_bound - bounds.lower_bound, maximum=1e-4, detail=interval
        )


def main() -> None:
    torch.set_num_threads(1)
    warm_up = load_certified_network(REFERENCE_DATA, NETWORK_NAMES[0])
    time_prover(BranchAndBoundCertifier(), warm_up, warm_up.rows[:1])
    GlobalRegretCertifier(boxes=1).compute_global_bounds(warm_up.network, ExecutionContext())
    record_metrics(
        "proofs",
        "Proving regret on the published networks",
        "CPU time on one core for one profile and bidder, over every published row, with tracing and replay "
        "but without compilation. Gurobi's times are those that the authors recorded on their own hardware. "
        "A row agrees if its bracket is closed to 1e-4 and holds Gurobi's figure. `milp` gets a sample.",
        [metric for name in NETWORK_NAMES for metric in benchmark_network(name)],
    )


if __name__ == "__main__":
    main()
