import numpy as np
import pytest
import torch

from emdcli.domains.multi_item import MultiItem
from emdcli.learning.regret.misreport_sampler import MisreportSampler
from emdcli.learning.training_loop import TrainingStep
from emdcli.mechanisms.base import Mechanism


class QuadraticPaymentMechanism(Mechanism):
    """Bid b wins b/n of each item and pays `steepness` · b²/2n, so value v's best bid is v/steepness."""

    def compute_outcome(self, bids):
        bidder_count = self.shape.bidder_count
        return bids / bidder_count, self.options["steepness"] * bids.square().sum(2) / 2 / bidder_count


@pytest.mark.parametrize("group_size", [1, 8])
@pytest.mark.parametrize("steepness", [1.0, 1.1])
def test_regret_estimate_is_a_tight_lower_bound(group_size, steepness):
    setting = MultiItem(bidders=3, items=2)
    step = TrainingStep(1, 0.0, np.random.default_rng(0), torch.device("cpu"))
    batch = MisreportSampler(group_count=60, group_size=group_size, ascent_step_count=3)(
        QuadraticPaymentMechanism(setting.shape, steepness=steepness), setting, step
    )
    bidder_values = batch.values[torch.arange(len(batch.values)), batch.bidder]
    exact = bidder_values.square().sum(1) * (steepness - 1) ** 2 / (2 * steepness * 3)
    assert (batch.regret <= exact + 1e-6).all()
    assert batch.regret.mean() >= 0.85 * exact.mean()
    assert batch.bidder.bincount().tolist() == [20 * group_size] * 3
