"""Selection of torch's device."""

import numpy as np
import torch
from numpy.typing import ArrayLike

from emdcli.runtime.errors import InputError, require_input

DEVICE_TYPES = ("cpu", "cuda", "mps")


def choose_device(name: str) -> torch.device:
    """Return the device for the config key `device`. `auto` is a CUDA GPU that can run kernels, else the CPU.

    Raises:
        InputError: `name` is malformed, or names a device on which the installed torch cannot run.
    """
    if name == "auto":
        gpu = torch.device("cuda")
        return gpu if torch.cuda.is_available() and _probe_device(gpu) is None else torch.device("cpu")
    message = f"device must be auto, cpu, cuda, cuda:N or mps; got {name!r}"
    try:
        device = torch.device(name)
    except RuntimeError:
        raise InputError(message) from None
    require_input(device.type in DEVICE_TYPES, message)
    failure = _probe_device(device)
    require_input(failure is None, f"device={name} is not available here ({failure}); use device=cpu")
    return device


def copy_to_device(array: ArrayLike, device: torch.device) -> torch.Tensor:
    """Return `array` as a float32 tensor on `device`, without waiting for a CUDA GPU's pending work."""
    tensor = torch.from_numpy(np.array(array, np.float32))
    return tensor.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else tensor.to(device)


def _probe_device(device: torch.device) -> str | None:
    """Return the error from running one kernel, or None. `is_available` ignores the GPU's architecture."""
    try:
        torch.ones(1, device=device).add(1).item()
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        return str(error).partition("\n")[0].partition(". ")[0]
    return None
