"""Setting VII under our audit, and under the published one, whose bidders keep their true bundle term.

In the code of Dütting et al. (2019), a misreport changes the two item values, and the bid for the bundle is
their sum plus the bidder's true term.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from unittest.mock import patch

import torch
from torch import Tensor

from benchmarks.harness import Metric, describe_device, record_metrics
from emdcli.certification.regret.audit import RegretAudit
from emdcli.domains.multi_item import MultiItem
from emdcli.learning.regret import default_hyperparameters, misreport_sampler
from emdcli.learning.regret.regretnet import RegretNetSearch
from emdcli.mechanisms import deviations
from emdcli.runtime.context import ExecutionContext
from emdcli.values.uniform import UniformValues

SETTING = MultiItem(demand="combinatorial", values=UniformValues(low=1.0, high=2.0, bundle=1.0))
BUDGET, PUBLISHED_REVENUE = 0.001, 2.871


@contextmanager
def fix_bundle_terms() -> Iterator[None]:
    """Inside the block, every misreport of training and of the audit keeps the bidder's bundle term."""
    substitute_bids, choose_sampler = deviations.substitute_bids, default_hyperparameters.choose_sampler

    def substitute_item_bids(profiles: Tensor, bidders: Tensor, bids: Tensor) -> Tensor:
        values, item_bids = deviations.select_bidder_rows(profiles, bidders), bids[..., :2]
        bundle_bids = values[..., 2:] + (item_bids - values[..., :2]).sum(2, keepdim=True)
        return substitute_bids(profiles, bidders, torch.cat([item_bids, bundle_bids], 2))

    def choose_ungrouped_sampler(
        setting: MultiItem, device: torch.device
    ) -> misreport_sampler.MisreportSampler:
        """Values with different bundle terms cannot share their candidate bids."""
        sampler = choose_sampler(setting, device)
        return misreport_sampler.MisreportSampler(sampler.group_count * sampler.group_size, 1, 6)

    with (
        patch.object(deviations, "substitute_bids", substitute_item_bids),
        patch.object(misreport_sampler, "substitute_bids", substitute_item_bids),
        patch.object(default_hyperparameters, "choose_sampler", choose_ungrouped_sampler),
    ):
        yield


def benchmark_training(name: str, restriction: AbstractContextManager[None]) -> list[Metric]:
    search, context = RegretNetSearch(regret_budget=BUDGET), ExecutionContext(seed=1)
    mechanism, audit = search.build_mechanism(SETTING, context), RegretAudit(samples=4000, seed=1)
    with restriction:
        search.fit_mechanism(mechanism, SETTING, context)
    certificate = audit.certify_mechanism(mechanism, SETTING, context)
    with fix_bundle_terms():
        restricted_regret = (
            replace(audit, equilibrium=False).certify_mechanism(mechanism, SETTING, context).regret.mean
        )
    assert certificate.equilibrium_revenue is not None
    revenue, equilibrium = certificate.revenue, certificate.equilibrium_revenue.revenue
    detail = f"[{revenue.low:.4f}, {revenue.high:.4f}]; published: {PUBLISHED_REVENUE}"
    return [
        Metric(f"{name}: revenue", revenue.mean, detail=detail),
        Metric(
            f"{name}: revenue in equilibrium",
            equilibrium.mean,
            detail=f"[{equilibrium.low:.4f}, {equilibrium.high:.4f}]",
        ),
        Metric(f"{name}: regret with the true bundle term", restricted_regret),
        Metric(f"{name}: regret over all bids", certificate.regret.mean),
    ]


def main() -> None:
    torch.set_num_threads(1)
    metrics = benchmark_training("Trained against all bids", nullcontext())
    metrics += benchmark_training("Trained with the true bundle term", fix_bundle_terms())
    method = (
        f"`setting=vii search=regretnet search.regret_budget={BUDGET}`, on {describe_device()}. The "
        "published code lets a bidder misreport both item values, and bids their sum plus the true bundle "
        "term for the bundle. Revenue is under truthful bids, on 500,000 fresh profiles (95% interval). "
        "Regret is the audit's mean on 4,000 fresh profiles: an estimate, and no bound."
    )
    record_metrics("bundle_term", "Setting VII and the bundle term", method, metrics)


if __name__ == "__main__":
    main()
