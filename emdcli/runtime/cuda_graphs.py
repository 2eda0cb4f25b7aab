"""Replay of a function's CUDA kernels as one graph, which removes the host's cost per kernel launch."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

WARM_UP_CALL_COUNT = 3
"""Calls before the capture, in which libraries create their handles and workspaces."""


class GraphedFunction:
    """Calls `function` with CUDA tensors of fixed shapes; after a warm-up, replays the captured call.

    `function` must not synchronize with the host, and may depend on no Python value that changes.
    """

    def __init__(self, function: Callable[[Sequence[Tensor]], Tensor], device: torch.device) -> None:
        self.function, self.stream, self.call_count = function, torch.cuda.Stream(device), 0
        self.graph = torch.cuda.CUDAGraph()

    def __call__(self, inputs: Sequence[Tensor]) -> Tensor:
        self.call_count += 1
        with torch.cuda.device(self.stream.device):
            if self.call_count <= WARM_UP_CALL_COUNT:
                return self._call_on_capture_stream(inputs)
            if self.call_count == WARM_UP_CALL_COUNT + 1:
                self.static_inputs = [tensor.clone() for tensor in inputs]
                with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
                    self.static_output = self.function(self.static_inputs)
            torch._foreach_copy_(self.static_inputs, list(inputs))
            self.graph.replay()
            return self.static_output.clone()

    def _call_on_capture_stream(self, inputs: Sequence[Tensor]) -> Tensor:
        torch.cuda.synchronize()
        with torch.cuda.stream(self.stream):
            output = self.function(inputs)
        torch.cuda.synchronize()
        return output
