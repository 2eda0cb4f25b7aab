"""The revenue, training time and speed of `search=tariff` with its defaults."""

import resource
import time
from dataclasses import dataclass

import numpy as np
import torch

from benchmarks.harness import Metric, record_metrics
from emdcli.domains.multi_item import MultiItem
from emdcli.learning.truthful.tariff import TariffSearch
from emdcli.mechanisms.second_price import compute_second_price_outcome
from emdcli.mechanisms.truthful.tariff import TariffAuction
from emdcli.runtime.arrays import Floats
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.random_streams import RandomStream
from emdcli.values.discrete import DiscreteValues
from emdcli.values.uniform import UniformValues

CONTEXT = ExecutionContext(seed=101)
CHUNK_BIDS = 2**18


@dataclass(frozen=True)
class Case:
    name: str
    setting: MultiItem
    max_seconds: float
    aim: str
    min_revenue: float | None = None
    myerson_reserve: float | None = None
    """If set, the target is item-wise Myerson, which here is a second-price auction with this reserve."""
    profile_count: int = 10_000_000


CASES = [
    Case("1x10", MultiItem(bidders=1, items=10), 20, "3.478", 3.475),
    Case("2x2", MultiItem(), 20, "0.878", 0.874),
    Case("2x5", MultiItem(items=5), 20, "2.37", 2.355),
    Case("5x5", MultiItem(bidders=5, items=5), 60, "3.47", 3.45),
    Case("3x10", MultiItem(bidders=3, items=10), 20, "5.96", 5.925),
    Case("5x10", MultiItem(bidders=5, items=10), 60, "7.10", 7.04, profile_count=3_000_000),
    Case("3x50", MultiItem(bidders=3, items=50), 120, "32.5", 32.25, profile_count=3_000_000),
    Case(
        "2x2, bidders U[0, 1] and U[0, 4]", MultiItem(values=UniformValues(high=[[1], [4]])), 20, "2.46", 2.43
    ),
    Case("2x2, items U[0, 1] and U[0, 4]", MultiItem(values=UniformValues(high=[1, 4])), 20, "2.16", 2.14),
    Case("Yao's setting", MultiItem(values=DiscreteValues()), 20, "3.125", myerson_reserve=2),
    Case("10x100", MultiItem(bidders=10, items=100), 300, "2% above item-wise Myerson", None, 0.5, 500_000),
    Case("30x10", MultiItem(bidders=30, items=10), 300, "above item-wise Myerson", None, 0.5, 2_000_000),
]


def sample_revenues(mechanism: TariffAuction, case: Case) -> tuple[Floats, Floats]:
    """Return the revenues of `mechanism` and, if the case needs them, of item-wise Myerson, by profile."""
    setting, stream = case.setting, RandomStream(CONTEXT.seed, held_out=True)
    chunk_size = CHUNK_BIDS // setting.shape.low.size
    revenues, myerson_revenues = np.zeros((2, case.profile_count))
    for start in range(0, case.profile_count, chunk_size):
        profiles = setting.draw_profiles(
            stream.take_slice(min(chunk_size, case.profile_count - start), start)
        )
        rows = slice(start, start + chunk_size)
        revenues[rows] = mechanism.rule.compute_outcomes(profiles, setting.shape.low).payments.sum(1)
        if case.myerson_reserve is not None:
            reserves = np.full(setting.items, case.myerson_reserve)
            highest_bids, prices = compute_second_price_outcome(profiles, reserves)
            myerson_revenues[rows] = (prices * (highest_bids >= reserves)).sum(1)
    return revenues, myerson_revenues


def estimate_mean(samples: Floats) -> tuple[float, float]:
    """Return the mean, and the half-width of its 95% normal interval."""
    return float(samples.mean()), float(1.96 * samples.std() / np.sqrt(len(samples)))


def measure_case(case: Case) -> list[Metric]:
    search, setting = TariffSearch(), case.setting
    start = time.process_time()
    mechanism = search.build_mechanism(setting, CONTEXT)
    result = search.fit_mechanism(mechanism, setting, CONTEXT)
    training_seconds = time.process_time() - start
    assert isinstance(mechanism, TariffAuction)

    bids = torch.tensor(setting.draw_profiles(RandomStream(CONTEXT.seed, held_out=True).take_slice(1000)))
    start = time.process_time()
    mechanism(bids)
    milliseconds = 1000 * (time.process_time() - start)

    revenues, myerson_revenues = sample_revenues(mechanism, case)
    mean, half_width = estimate_mean(revenues)
    rule = f"{result.regime_count} regimes" if result.regime_count else result.rule_name
    detail = f"{mean:.5f} ± {half_width:.5f} on {case.profile_count:,} profiles; aim: {case.aim}; {rule}"
    metrics = [Metric(f"{case.name}: revenue", mean, minimum=case.min_revenue, detail=detail)]
    if case.myerson_reserve is not None:
        gain, half_width = estimate_mean(revenues - myerson_revenues)
        detail = f"{gain:.5f} ± {half_width:.5f}, or {gain / myerson_revenues.mean():.2%}"
        name = f"{case.name}: paired gain over item-wise Myerson, lower end"
        metrics.append(Metric(name, gain - half_width, minimum=0, detail=detail))
    metrics.append(Metric(f"{case.name}: training", training_seconds, "CPU-s", maximum=case.max_seconds))
    print(f"{case.name}: {metrics[0].detail}; {training_seconds:.1f} CPU-s", flush=True)
    return [*metrics, Metric(f"{case.name}: 1,000 outcomes", milliseconds, "CPU-ms")]


def main() -> None:
    torch.set_num_threads(1)
    warm_up = TariffSearch(rounds=1, steps=1)
    warm_up.fit_mechanism(warm_up.build_mechanism(CASES[1].setting, CONTEXT), CASES[1].setting, CONTEXT)
    metrics = [metric for case in CASES for metric in measure_case(case)]
    peak_gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    metrics.append(Metric("peak memory over all settings", peak_gigabytes, "GB", maximum=2))
    method = (
        "Default settings on one thread, with a seed that was not used for tuning and the kernels already "
        "compiled. Times are CPU times. Values are U[0, 1] unless stated. Revenue is the mean over held-out "
        "profiles, with a 95% normal interval; the costliest settings use fewer than ten million. Regret is "
        "zero by construction."
    )
    record_metrics("tariff", "Tariff affine maximisers", method, metrics)


if __name__ == "__main__":
    main()
