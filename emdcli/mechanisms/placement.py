"""The device on which certifiers evaluate a mechanism."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch

from emdcli.mechanisms.base import Mechanism
from emdcli.mechanisms.truthful.deterministic import DeterministicAuction
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.devices import choose_device
from emdcli.runtime.errors import EmdError


@contextmanager
def place_mechanism(mechanism: Mechanism, context: ExecutionContext) -> Iterator[ExecutionContext]:
    """Move `mechanism` from the CPU to `context.device` inside the block, if that is a CUDA GPU.

    A `DeterministicAuction` stays on the CPU, and under `device=auto` so does a user's network that fails on
    the GPU. Apple's GPUs are not used, since certifiers accumulate in float64.

    Yields:
        The context to use in the block: on a GPU it has one worker.
    """
    device = choose_device(context.device)
    if device.type != "cuda" or isinstance(mechanism, DeterministicAuction):
        yield context
        return
    try:
        mechanism.to(device)
        if context.device == "auto" and not _can_evaluate(mechanism):
            mechanism.cpu()
        yield context if mechanism.low.is_cpu else replace(context, worker_count=1)
    finally:
        mechanism.cpu()


@torch.no_grad()
def _can_evaluate(mechanism: Mechanism) -> bool:
    try:
        return all(output.is_cuda for output in mechanism.compute_outcome(mechanism.high[None]))
    except EmdError:
        return False
