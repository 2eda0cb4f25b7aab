from functools import partial

from emdcli.domains.multi_item import MultiItem
from emdcli.learning.optimizers import Adam, Soap
from emdcli.learning.regret import trainer
from emdcli.learning.regret.regretnet import RegretNetSearch
from emdcli.learning.training_loop import TrainingLoop
from tests.auctions import sample_held_out_profiles, train_mechanism


def test_soap_earns_more_than_adam_within_the_same_regret_budget(monkeypatch):
    setting, revenues = MultiItem(bidders=2, items=6), []
    search = RegretNetSearch(steps=250, learning_rate=0.06, regret_budget=0.004, hidden=[12, 12, 12])
    for optimizer_class in (Soap, Adam):
        monkeypatch.setattr(trainer, "TrainingLoop", partial(TrainingLoop, optimizer_class=optimizer_class))
        mechanism, result = train_mechanism(search, setting)
        assert result.training_regret <= search.regret_budget
        revenues.append(mechanism(sample_held_out_profiles(setting))[1].sum(1).mean().item())
    assert revenues[0] > revenues[1]
