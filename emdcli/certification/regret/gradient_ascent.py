"""Projected gradient ascent on a batch of independent points."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class AdamConfig(NamedTuple):
    """The decay rates of Adam's two moment estimates, and the constant added to its denominator."""

    beta1: float = 0.9
    beta2: float = 0.999
    epsilon: float = 1e-8


class AscentResult(NamedTuple):
    points: Tensor
    """(..., dimension)"""
    objectives: Tensor | None
    """(...): the objective at `points`, or None if they are the last iterates, which are not evaluated."""


def run_projected_ascent(
    compute_gradient: Callable[[Tensor], tuple[Tensor, Tensor] | None],
    project: Callable[[Tensor], Tensor],
    start: Tensor,
    *,
    step_count: int,
    get_step_size: Callable[[int], Tensor | float],
    adam: AdamConfig | None = None,
    start_objectives: Tensor | None = None,
) -> AscentResult:
    """Maximise an objective independently from each point of `start` (..., dimension).

    Args:
        compute_gradient: maps points to their objectives (...) and gradients (..., dimension), both detached.
            Returning None, where there is no gradient, ends the ascent.
        project: maps points onto the feasible set.
        get_step_size: maps the step number, from 1, to a scalar or to one step size per coordinate.
        adam: if given, steps follow Adam's bias-corrected direction instead of the gradient.
        start_objectives: the objective at `start`. If given, the result holds the best evaluated iterate of
            each point; otherwise it holds the last iterate.
    """
    points, best_points, best_objectives = start, start, start_objectives
    first_moment, second_moment = torch.zeros_like(start), torch.zeros_like(start)
    for step in range(1, step_count + 1):
        evaluation = compute_gradient(points)
        if evaluation is None:
            break
        objectives, direction = evaluation
        if best_objectives is not None:
            best_points = torch.where((objectives > best_objectives)[..., None], points, best_points)
            best_objectives = torch.maximum(objectives, best_objectives)
        if adam is not None:
            first_moment = first_moment.lerp(direction, 1 - adam.beta1)
            second_moment = second_moment.lerp(direction.square(), 1 - adam.beta2)
            denominator = (second_moment / (1 - adam.beta2**step)).sqrt() + adam.epsilon
            direction = first_moment / (1 - adam.beta1**step) / denominator
        points = project(points.detach() + get_step_size(step) * direction)
    return AscentResult(points if best_objectives is None else best_points, best_objectives)
