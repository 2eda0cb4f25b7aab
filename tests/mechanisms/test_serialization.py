import json
import sys

import numpy as np
import pytest
import torch

from emdcli.domains.multi_item import MultiItem
from emdcli.mechanisms import serialization
from emdcli.mechanisms.certifiable import CertifiableNetwork
from emdcli.runtime.errors import InputError
from emdcli.values.uniform import UniformValues

VALUES = {"_target_": "emdcli.values.uniform.UniformValues", "low": 1.0, "high": [2.0, 3.0]}


@pytest.fixture
def certifiable_network():
    return CertifiableNetwork(MultiItem(values=UniformValues(low=1, high=[2, 3])).shape, "fraction", [5, 4])


@pytest.fixture
def mechanism_path(certifiable_network, tmp_path):
    serialization.save_mechanism(certifiable_network, tmp_path / "mechanism.npz", VALUES)
    return tmp_path / "mechanism.npz"


def rewrite_file(mechanism_path, spec=None, arrays=None):
    """Change some keys of the spec and some arrays; None removes one."""
    contents = dict(np.load(mechanism_path))
    changed = json.loads(contents["spec"].item()) | (spec or {})
    contents["spec"] = json.dumps({key: value for key, value in changed.items() if value is not None})
    np.savez(
        mechanism_path,
        **{name: array for name, array in (contents | (arrays or {})).items() if array is not None},
    )


def test_saved_mechanism_round_trips(certifiable_network, mechanism_path):
    bids = 1 + 3 * torch.rand(50, 2, 2)
    torch.testing.assert_close(
        serialization.read_mechanism(mechanism_path)(bids), certifiable_network(bids), rtol=0, atol=0
    )
    assert serialization.read_saved_setting(mechanism_path) == (
        {"bidders": 2, "items": 2, "demand": "additive", "k": None},
        VALUES | {"cap": None, "bundle": 0.0},
    )


def test_absent_keys_mean_additive_bidders_on_the_unit_range(mechanism_path):
    rewrite_file(mechanism_path, dict.fromkeys(["demand", "k", "low", "high", "values", "hidden"]))
    shape, values = (
        serialization.read_mechanism(mechanism_path).shape,
        serialization.read_saved_setting(mechanism_path)[1],
    )
    assert (shape.demand, shape.low.max(), shape.high.min()) == ("additive", 0, 1)
    assert (values["low"], values["high"]) == (0, 1)


@pytest.mark.parametrize(
    ("spec", "arrays", "cause"),
    [
        ({"format": 99}, {}, "format 99"),
        ({"bidders": None}, {}, "lacks `bidders`"),
        ({"bidders": 3}, {}, "do not fit"),
        ({"bidders": 10**9}, {}, "limit"),
        ({"bidders": "two"}, {}, "do not fit"),
        ({"high": 0.5}, {}, "range of bids"),
        ({"architecture": "transformer"}, {}, "'transformer', is unknown"),
        ({"architecture": "base"}, {}, "unknown"),
        ({"dropout": 0.1}, {}, "dropout"),
        ({}, {"spec": None}, "no `spec`"),
        ({}, {"spec": "{"}, "damaged"),
        ({}, {"payment.bias": None}, "payment.bias is missing"),
        ({}, {"extra": np.zeros(1)}, "extra is not a weight"),
        ({}, {"payment.bias": np.zeros(3)}, r"shape \(3,\), where \(2,\)"),
        ({}, {"payment.bias": np.array([0, np.nan])}, "NaN"),
        ({}, {"payment.bias": np.array([{}, {}])}, "allow_pickle=False"),
    ],
)
def test_mismatched_file_is_rejected_with_its_cause(mechanism_path, spec, arrays, cause):
    rewrite_file(mechanism_path, spec, arrays)
    with pytest.raises(InputError, match=f"cannot load .*mechanism.npz: .*{cause}"):
        serialization.read_mechanism(mechanism_path)


def test_damaged_pickled_and_missing_files_are_rejected(certifiable_network, mechanism_path):
    original = mechanism_path.read_bytes()
    for damaged in (
        b"",
        b"revenue,regret\n",
        original[: len(original) // 2],
        original[:400] + b"????" + original[404:],
    ):
        mechanism_path.write_bytes(damaged)
        with pytest.raises(InputError, match="damaged"):
            serialization.read_mechanism(mechanism_path)
    torch.save(certifiable_network.state_dict(), mechanism_path)
    with pytest.raises(InputError, match="never opens"):
        serialization.read_mechanism(mechanism_path)
    with pytest.raises(InputError, match="No such file"):
        serialization.read_mechanism(mechanism_path.with_name("absent.npz"))


def test_oversized_file_is_rejected(mechanism_path, monkeypatch):
    monkeypatch.setattr(serialization, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="limit"):
        serialization.read_mechanism(mechanism_path)


def test_modules_named_only_by_the_file_are_not_imported(mechanism_path, tmp_path, monkeypatch):
    (tmp_path / "named_by_file.py").write_text("class Net: ...")
    monkeypatch.syspath_prepend(tmp_path)
    named = {"_target_": "named_by_file.Net"}
    rewrite_file(mechanism_path, {"values": named})
    assert serialization.read_saved_setting(mechanism_path)[1] is None
    for spec in ({"architecture": "named_by_file"}, {"architecture": "custom", "model": named}):
        rewrite_file(mechanism_path, spec)
        with pytest.raises(InputError):
            serialization.read_mechanism(mechanism_path)
    assert "named_by_file" not in sys.modules
