"""Users' networks that differ between training and evaluation mode, and a regret budget of 0."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from emdcli.certification.regret.misreports import estimate_regrets
from emdcli.domains.multi_item import MultiItem
from emdcli.learning.regret import trainer
from emdcli.learning.regret.regretnet import RegretNetSearch
from emdcli.learning.regret.training_mode import enable_training_mode
from tests.auctions import sample_held_out_profiles, train_mechanism


class SoftMenu(nn.Module):
    """Strategyproof in evaluation mode, where it has no gradient."""

    def __init__(self, bidders, items, has_noise=False):
        super().__init__()
        self.logits, self.prices = nn.Parameter(torch.randn(32, items)), nn.Parameter(torch.rand(32))
        self.has_noise = has_noise

    def forward(self, bids):
        menu = functional.pad(torch.cat([self.logits.sigmoid(), self.prices.abs()[:, None]], 1), (0, 0, 1, 0))
        utilities = bids[:, 0] @ menu[:, :-1].T - menu[:, -1]
        if not self.training:
            entries = menu[utilities.argmax(1)].detach()
        elif self.has_noise:
            entries = functional.gumbel_softmax(100 * utilities) @ menu
        else:
            entries = (100 * utilities).softmax(1) @ menu
        return entries[:, None, :-1], entries[:, -1:]


@pytest.mark.parametrize("budget", [0, None])
def test_soft_menu_trains_in_training_mode_and_is_audited_in_evaluation_mode(budget, monkeypatch):
    if budget == 0:
        monkeypatch.delattr(trainer.MisreportSampler, "__call__")
    setting = MultiItem(bidders=1)
    search = RegretNetSearch(regret_budget=budget, steps=300, learning_rate=0.1, model={"_target_": SoftMenu})
    mechanism, result = train_mechanism(search, setting)
    assert not any(module.training for module in mechanism.modules())
    assert mechanism(sample_held_out_profiles(setting))[1].mean() >= 0.54
    regret = estimate_regrets(mechanism, sample_held_out_profiles(setting, 50)).mean().item()
    assert regret < 1e-6 and not result.describe_missed_budget(regret)


def test_zero_budget_warns_of_regret_and_of_a_missing_audit():
    result = train_mechanism(RegretNetSearch(regret_budget=0, steps=2), MultiItem())[1]
    assert result.to_summary() == {"regret_budget": 0} and result.tables["curve"]["regret"].isna().all()
    assert "not strategyproof: mean regret is 0.01" in result.describe_missed_budget(0.01)[0]
    assert "nothing has measured" in result.describe_missed_budget(None)[0]


def test_noise_in_training_mode_depends_only_on_the_seed():
    search = RegretNetSearch(regret_budget=0, steps=3, model={"_target_": SoftMenu, "has_noise": True})
    first = train_mechanism(search, MultiItem(bidders=1))[0].state_dict()
    torch.rand(1)
    second = train_mechanism(search, MultiItem(bidders=1))[0].state_dict()
    torch.testing.assert_close(first, second, rtol=0, atol=0)


class RegularisedLayers(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.BatchNorm1d(4), nn.Dropout(), nn.TransformerEncoderLayer(4, 1, 8))

    def forward(self, inputs):
        return functional.dropout(self.layers(inputs), 0.5, self.training)


def test_dropout_and_batch_normalisation_stay_in_evaluation_mode():
    module, inputs = RegularisedLayers().eval(), torch.rand(16, 4)
    with enable_training_mode(module, 0, inputs.device):
        assert module.training
        outputs = module(inputs)
    assert torch.equal(outputs, module(inputs)) and module.layers[0].num_batches_tracked == 0
