import pytest
import torch

from emdcli.certification.optima import find_known_optimum
from emdcli.domains.multi_item import MultiItem
from emdcli.learning.truthful.ama import AmaSearch
from emdcli.learning.truthful.ama_restarts import AmaRestartEnsemble
from emdcli.learning.truthful.menu import MenuSearch
from emdcli.mechanisms import serialization
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import InputError
from emdcli.storage import checkpoints
from emdcli.values.uniform import UniformValues
from tests.auctions import sample_held_out_profiles, train_mechanism


def test_menu_search_finds_pavlovs_lottery_at_a_scaled_value_range():
    setting = MultiItem(bidders=1, demand="unit", values=UniformValues(low=200, high=300))
    mechanism, result = train_mechanism(MenuSearch(steps=400, restarts=1), setting)
    # The best menu without a lottery earns 99.1% of the optimum.
    assert (
        mechanism(sample_held_out_profiles(setting))[1].mean() > 0.996 * find_known_optimum(setting).revenue
    )
    menu = result.tables["menu"]
    assert menu["price"].iloc[0] == 0 and menu["z_0_0"].between(0.4, 0.6).any()


@pytest.mark.parametrize("variant", ["lottery", "vvca", "symmetric"])
def test_affine_maximisers_exceed_both_myerson_baselines(variant, tmp_path):
    setting = MultiItem()
    mechanism, _ = train_mechanism(AmaSearch(variant=variant, steps=200, restarts=1), setting)
    serialization.save_mechanism(mechanism, tmp_path / "mechanism.npz")
    bids = sample_held_out_profiles(setting, 50_000)
    payments = serialization.read_mechanism(tmp_path / "mechanism.npz")(bids)[1]
    assert payments.sum(1).mean() > 0.86
    if variant == "symmetric":
        assert (mechanism(bids.flip(1))[1].flip(1) - payments).abs().mean() < 1e-4


def test_ensemble_revenue_equals_mechanism_revenue():
    setting = MultiItem(bidders=3, values=UniformValues(high=[[1], [2], [3]]))
    ensemble = AmaRestartEnsemble(setting.shape, setting.shape.high / 2, "lottery", 16, 1)
    ensemble.log_weights.data = torch.tensor([[0.5, 0, -1]])
    mechanism, bids = (
        AmaSearch().build_mechanism(setting, ExecutionContext()),
        sample_held_out_profiles(setting, 500),
    )
    mechanism.set_menu(*(tensor[0] for tensor in ensemble.compute_parameters()))
    for revenue in ensemble.compute_objectives(bids, 1e-6, setting.objective_weights):
        assert revenue.item() == pytest.approx(mechanism(bids)[1].sum(1).mean().item(), abs=1e-4)


def test_interrupted_run_resumes_to_the_same_menu(tmp_path, monkeypatch):
    search, setting = AmaSearch(steps=30), MultiItem()
    uninterrupted, result = train_mechanism(search, setting)
    context, compute_objectives, calls = (
        ExecutionContext(store=checkpoints.FileCheckpointStore(tmp_path)),
        AmaRestartEnsemble.compute_objectives,
        iter(range(99)),
    )

    def interrupt_or_compute(*arguments):
        if next(calls) == 11:
            raise KeyboardInterrupt
        return compute_objectives(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(checkpoints, "SNAPSHOT_SECONDS", 0)
        patch.setattr(AmaRestartEnsemble, "compute_objectives", interrupt_or_compute)
        train_mechanism(search, setting, context)
    resumed, resumed_result = train_mechanism(search, setting, context)
    torch.testing.assert_close(resumed.state_dict(), uninterrupted.state_dict(), rtol=0, atol=0)
    assert resumed_result.tables["curve"].equals(result.tables["curve"])


@pytest.mark.parametrize(
    ("search", "options", "domain", "cause"),
    [
        (MenuSearch, {}, {}, "one bidder"),
        (AmaSearch, {"variant": "vvca"}, {"bidders": 3, "items": 10}, "4,096 ways"),
        (AmaSearch, {"variant": "vvca", "entries": 8}, {}, "search.entries has no use"),
        (AmaSearch, {"entries": 10**9}, {}, "limit"),
        (AmaSearch, {"variant": "vcca"}, {}, "search.variant"),
    ],
)
def test_invalid_options_are_rejected(search, options, domain, cause):
    with pytest.raises(InputError, match=cause):
        search(**options).build_mechanism(MultiItem(**domain), ExecutionContext())
