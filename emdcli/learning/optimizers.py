"""Adam and SOAP, with gradient clipping and one state per layer.

`torch.optim.Adam`, and the `add_param_group`, `zero_grad` and `state_dict` methods of `Optimizer`, import
`torch._dynamo`, which takes over a second. Training calls none of them.
"""

import math
from abc import ABC, abstractmethod
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

EPSILON = 1e-8
BASIS_UPDATE_INTERVAL = 20
MAX_PRECONDITIONED_DIMENSION = 256
"""A layer with more inputs or outputs than this is updated without preconditioning."""
COVARIANCE_DECAY = 0.98

type LayerState = dict[str, Tensor]


class LayerOptimizer(torch.optim.Optimizer, ABC):
    """Treats each parameter group as one matrix: a linear layer's weight, with its bias as the last column.

    Args:
        module: its trainable parameters are optimized. They must already be on their device.
        max_gradient_norm: the gradient of all layers together is clipped to this Euclidean norm.
    """

    betas: tuple[float, float]

    def __init__(self, module: nn.Module, max_gradient_norm: float = math.inf) -> None:
        super().__init__([{"params": layer} for layer in _group_parameters(module)], {})
        self.max_gradient_norm = max_gradient_norm
        self.step_count = 0
        self.step_size = self.param_groups[0]["params"][0].new_zeros(())
        """The factor of the directions. It is a tensor so that a CUDA graph reads its current value."""

    def add_param_group(self, param_group: dict[str, Any]) -> None:
        """Register one layer's parameters, and allocate its state under the first of them."""
        parameters = param_group["params"]
        row_count = len(parameters[0]) if parameters[0].dim() else 1
        widths = [parameter.numel() // row_count for parameter in parameters]
        self.param_groups.append(self.defaults | param_group | {"row_count": row_count, "widths": widths})
        self.state[parameters[0]] = self._create_state(parameters[0], (row_count, sum(widths)))

    def get_state_tensors(self) -> dict[str, Tensor]:
        """Return the state by checkpoint key, `LAYER_INDEX.NAME`. Copying into these tensors restores it."""
        return {
            f"{index}.{name}": tensor
            for index, group in enumerate(self.param_groups)
            for name, tensor in self.state[group["params"][0]].items()
        }

    def begin_step(self, learning_rate: float) -> None:
        """Do the host's part of a step, which precedes `step`."""
        self.step_count += 1
        self.step_size.fill_(learning_rate * self._get_direction_scale())

    @torch.no_grad()
    def step(self) -> Tensor:  # type: ignore[override]
        """Update the parameters, and return the gradient's norm before clipping. It does not synchronize."""
        gradients = [_concatenate_gradients(group) for group in self.param_groups]
        norm = torch.cat([gradient.flatten() for gradient in gradients]).norm()
        if math.isfinite(self.max_gradient_norm):
            torch._foreach_mul_(gradients, (self.max_gradient_norm / norm).clamp_(max=1))
        directions = self._compute_directions(gradients, list(self.state.values()))
        for group, direction in zip(self.param_groups, directions, strict=True):
            for parameter, columns in zip(
                group["params"], direction.split_with_sizes(group["widths"], 1), strict=True
            ):
                parameter.addcmul_(columns.reshape(parameter.shape), self.step_size, value=-1)
        return norm

    def update_preconditioner(self) -> None:
        """Do the work that is due every `BASIS_UPDATE_INTERVAL` steps. It may synchronize."""

    def _create_state(self, weight: Tensor, shape: tuple[int, int]) -> LayerState:
        """Return the first and second moments. The keys are stored in checkpoints."""
        return {"mean": weight.new_zeros(shape), "square": weight.new_zeros(shape)}

    @abstractmethod
    def _get_direction_scale(self) -> float:
        """Return the ratio of `step_size` to the learning rate."""

    @abstractmethod
    def _compute_directions(self, gradients: list[Tensor], states: list[LayerState]) -> list[Tensor]:
        """Update `states`, and return a matrix per layer. Layers decrease by it times `step_size`."""


class Adam(LayerOptimizer):
    """Torch's fused Adam kernel."""

    betas = (0.9, 0.999)

    def _get_direction_scale(self) -> float:
        return -1.0

    def _compute_directions(self, gradients: list[Tensor], states: list[LayerState]) -> list[Tensor]:
        updates = [torch.zeros_like(gradient) for gradient in gradients]
        step_counts = gradients[0].new_full((len(gradients),), self.step_count - 1, dtype=torch.float32)
        adam(
            updates,
            gradients,
            [state["mean"] for state in states],
            [state["square"] for state in states],
            [],
            list(step_counts.unbind()),
            fused=True,
            amsgrad=False,
            beta1=self.betas[0],
            beta2=self.betas[1],
            lr=1.0,
            weight_decay=0.0,
            eps=EPSILON,
            maximize=False,
        )
        return updates


class Soap(LayerOptimizer):
    """SOAP (Vyas et al. 2024): Adam in the eigenbases of each layer's two gradient covariance matrices."""

    betas = (0.9, 0.99)

    def _create_state(self, weight: Tensor, shape: tuple[int, int]) -> LayerState:
        state = super()._create_state(weight, shape)
        if weight.dim() > 1 and max(shape) <= MAX_PRECONDITIONED_DIMENSION:
            for side, size in zip(("left", "right"), shape, strict=True):
                state[f"{side}_covariance"] = weight.new_zeros(size, size)
                state[side] = weight.new_zeros(size, size).fill_diagonal_(1)
        return state

    def update_preconditioner(self) -> None:
        for state in self.state.values():
            if "left" in state:
                _update_eigenbases(state)

    def _get_direction_scale(self) -> float:
        beta1, beta2 = self.betas
        return math.sqrt(1 - beta2**self.step_count) / (1 - beta1**self.step_count)

    def _compute_directions(self, gradients: list[Tensor], states: list[LayerState]) -> list[Tensor]:
        rotated = list(map(_rotate_gradient, gradients, states, strict=True))
        means, squares = ([state[name] for state in states] for name in ("mean", "square"))
        torch._foreach_lerp_(means, rotated, 1 - self.betas[0])
        torch._foreach_lerp_(squares, torch._foreach_mul(rotated, rotated), 1 - self.betas[1])
        directions = torch._foreach_div(means, torch._foreach_add(torch._foreach_sqrt(squares), EPSILON))
        return [
            state["left"] @ direction @ state["right"].T if "left" in state else direction
            for direction, state in zip(directions, states, strict=True)
        ]


def _rotate_gradient(gradient: Tensor, state: LayerState) -> Tensor:
    """Add `gradient` to the layer's covariances, and return it in their eigenbases, if it has any."""
    if "left" not in state:
        return gradient
    state["left_covariance"].addmm_(gradient, gradient.T, beta=COVARIANCE_DECAY)
    state["right_covariance"].addmm_(gradient.T, gradient, beta=COVARIANCE_DECAY)
    return state["left"].T @ gradient @ state["right"]


def _update_eigenbases(state: LayerState) -> None:
    """Recompute both eigenbases, and transform the moments into them."""
    # A CPU decomposes matrices of this size faster than a GPU.
    left, right = (
        torch.linalg.eigh(state[f"{side}_covariance"].cpu().double())[1].to(state[side])
        for side in ("left", "right")
    )
    left_rotation, right_rotation = left.T @ state["left"], state["right"].T @ right
    state["mean"].copy_(left_rotation @ state["mean"] @ right_rotation)
    state["square"].copy_(left_rotation.square() @ state["square"] @ right_rotation.square())
    state["left"].copy_(left)
    state["right"].copy_(right)


def _concatenate_gradients(group: dict[str, Any]) -> Tensor:
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in group["params"]]
    return torch.cat([gradient.reshape(group["row_count"], -1) for gradient in gradients], 1)


def _group_parameters(module: nn.Module) -> list[list[nn.Parameter]]:
    """Return each trainable parameter once, grouped by linear layer. Checkpoints depend on the order."""
    ungrouped = {id(p): p for p in module.parameters() if p.requires_grad and p.numel()}
    groups = [
        [ungrouped.pop(id(p)) for p in layer.parameters(False) if id(p) in ungrouped]
        for layer in module.modules()
        if isinstance(layer, nn.Linear)
    ]
    return [group for group in groups if group] + [[parameter] for parameter in ungrouped.values()]
