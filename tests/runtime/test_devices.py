import pytest
import torch

from emdcli.runtime.devices import choose_device
from emdcli.runtime.errors import InputError


@pytest.mark.parametrize("name", ["gpu", "cuda:99", "meta"])
def test_unusable_device_is_rejected(name):
    with pytest.raises(InputError, match="device"):
        choose_device(name)


@pytest.mark.parametrize(("name", "expected"), [("auto", "cuda"), ("mps", "mps")])
def test_accelerator_that_runs_kernels_is_selected(monkeypatch, name, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", lambda size, device: torch.tensor([1.0]))
    assert choose_device(name).type == expected


def test_auto_skips_gpu_that_the_torch_build_has_no_kernels_for(monkeypatch):
    def raise_kernel_error(size, device):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch, "ones", raise_kernel_error)
    assert choose_device("auto").type == "cpu"
    with pytest.raises(InputError, match="no kernel image"):
        choose_device("cuda")
