import json

import numpy as np
import pytest
import torch

from emdcli.certification.regret.audit import RegretAudit
from emdcli.domains.multi_item import MultiItem
from emdcli.learning.load import MechanismLoader
from emdcli.mechanisms import serialization
from emdcli.mechanisms.neural.module_adapter import ModuleAdapter
from emdcli.mechanisms.truthful.ama import AffineMaximiser
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError, InputError
from emdcli.values.uniform import UniformValues
from tests.auctions import train_mechanism


class FixedShareNetwork(torch.nn.Module):
    """Gives each bidder a fixed share of every item, and charges `price` times its reported value."""

    def __init__(self, bidders, items, price=1.0):
        super().__init__()
        self.share, self.price = torch.nn.Parameter(torch.zeros(())), price

    def forward(self, bids):
        return self.share.expand(bids.shape), self.price * self.share * bids.sum(2)


def audit_loaded_mechanism(search, setting):
    mechanism, _ = train_mechanism(search, setting)
    return RegretAudit(samples=20, revenue_samples=5000).certify_mechanism(
        mechanism, setting, ExecutionContext()
    )


def test_user_network_is_audited_with_bare_weights(tmp_path):
    np.savez(tmp_path / "net.npz", share=np.float32(0.5))
    search = MechanismLoader(
        path=str(tmp_path / "net.npz"), model={"_target_": FixedShareNetwork}, scale_bids=True
    )
    certificate = audit_loaded_mechanism(search, MultiItem(values=UniformValues(high=10)))
    first_bidder_rows = certificate.tables["regret"].query("bidder == 0")
    assert first_bidder_rows["found"].to_numpy() == pytest.approx(
        (first_bidder_rows["v_0_0"] + first_bidder_rows["v_0_1"]) / 2, abs=1e-5
    )


class PostedPrice(torch.nn.Module):
    def __init__(self, bidders, items):
        super().__init__()
        self.price = torch.nn.Parameter(torch.zeros(()))

    def forward(self, bids):
        allocation = (bids >= self.price).float()
        return allocation, self.price * allocation.sum(2)


@pytest.mark.parametrize(("scale_bids", "price"), [(True, 0.5), (False, 5.0)])
def test_bare_weights_declare_their_scaling_and_the_saved_file_keeps_it(tmp_path, scale_bids, price):
    np.savez(tmp_path / "net.npz", price=np.float32(price))
    setting, model = MultiItem(bidders=1, items=1, values=UniformValues(high=10)), {"_target_": PostedPrice}
    with pytest.raises(InputError, match=r"search\.scale_bids=true.*divided by 10"):
        MechanismLoader(path=str(tmp_path / "net.npz"), model=model, scale_bids=None).build_mechanism(
            setting, ExecutionContext()
        )
    mechanism = MechanismLoader(
        path=str(tmp_path / "net.npz"), model=model, scale_bids=scale_bids
    ).build_mechanism(setting, ExecutionContext())
    serialization.save_mechanism(mechanism, tmp_path / "saved.npz")
    saved = MechanismLoader(path=str(tmp_path / "saved.npz"), model=model, scale_bids=None).build_mechanism(
        setting, ExecutionContext()
    )
    assert saved(torch.tensor([[[4.0]], [[6.0]]]))[1].tolist() == [[0], [5]]


def test_overselling_user_network_raises_error(tmp_path):
    np.savez(tmp_path / "net.npz", share=np.float32(0.6))
    with pytest.raises(EmdError, match="oversells an item"):
        audit_loaded_mechanism(
            MechanismLoader(path=str(tmp_path / "net.npz"), model={"_target_": FixedShareNetwork}),
            MultiItem(),
        )


def test_saved_user_network_requires_its_class_and_restores_its_arguments(tmp_path):
    path = str(tmp_path / "mechanism.npz")
    serialization.save_mechanism(
        ModuleAdapter(MultiItem().shape, model={"_target_": FixedShareNetwork, "price": 0.25}), path
    )
    with pytest.raises(InputError, match=r"search\.model\._target_"):
        MechanismLoader(path=path).build_mechanism(MultiItem(), ExecutionContext())
    assert (
        MechanismLoader(path=path, model={"_target_": FixedShareNetwork})
        .build_mechanism(MultiItem(), ExecutionContext())
        .net.price
        == 0.25
    )


def test_model_class_is_stored_by_qualified_name_and_accepted_as_an_object(tmp_path):
    path, model = tmp_path / "mechanism.npz", {"_target_": FixedShareNetwork, "price": 0.25}
    serialization.save_mechanism(ModuleAdapter(MultiItem().shape, model=model), path)
    stored = json.loads(np.load(path)["spec"].item())["model"]
    assert stored == {"_target_": f"{__name__}.FixedShareNetwork", "price": 0.25}
    network = serialization.read_mechanism(path, FixedShareNetwork).net
    assert isinstance(network, FixedShareNetwork) and network.price == 0.25


@pytest.mark.parametrize(
    ("domain", "model", "cause"),
    [
        ({"bidders": 3}, None, "is for 2 bidders"),
        ({"demand": "unit"}, None, "unit demand"),
        ({"values": UniformValues(high=2)}, None, "takes bids from 0 to 1, but these values run from 0 to 2"),
        ({}, FixedShareNetwork, "would not be used"),
    ],
)
def test_file_for_another_setting_is_rejected(tmp_path, domain, model, cause):
    path = str(tmp_path / "mechanism.npz")
    serialization.save_mechanism(AffineMaximiser(MultiItem().shape, 2), path)
    with pytest.raises(InputError, match=cause):
        MechanismLoader(path=path, model={"_target_": model}).build_mechanism(
            MultiItem(**domain), ExecutionContext()
        )
