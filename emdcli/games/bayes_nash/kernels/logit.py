"""The logit distribution over descending action vectors, whose logits are additive over the units."""

import math

from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.jit import jit_kernel

NEGLIGIBLE_LOGIT = 20.0


@jit_kernel("the equilibrium solver")
def convert_to_hazards(logits: Floats) -> None:
    """Overwrite `logits` (values, units, actions) with P(action = a | action ≤ a), by backward recursion."""
    value_count, unit_count, action_count = logits.shape
    for value in range(value_count):
        for unit in range(unit_count - 1, -1, -1):
            row = logits[value, unit]
            cutoff = -math.inf
            if unit == 0:  # No higher unit restricts this one, so actions far below the best never occur.
                for action in range(action_count):
                    cutoff = max(cutoff, row[action] - NEGLIGIBLE_LOGIT)
            peak, total, log_total = -math.inf, 0.0, -math.inf
            for action in range(action_count):
                logit = row[action]
                if logit <= max(cutoff, peak - NEGLIGIBLE_LOGIT):
                    row[action] = 0.0
                else:
                    if logit > peak:
                        total = 1 + (total * math.exp(peak - logit) if logit < peak + NEGLIGIBLE_LOGIT else 0)
                        peak, weight = logit, 1.0
                    else:
                        weight = math.exp(logit - peak)
                        total += weight
                    row[action] = weight / total
                    if unit > 0:
                        log_total = peak + math.log(total)
                if unit > 0:
                    logits[value, unit - 1, action] += log_total


@jit_kernel("the equilibrium solver")
def accumulate_masses(hazards: Floats, weights: Floats, scratch: Floats, masses: Floats) -> None:
    """Add each unit's action probabilities, times `weights` (values,), to `masses` (units, actions)."""
    value_count, unit_count, action_count = hazards.shape
    for value in range(value_count):
        for unit in range(unit_count):
            remaining = weights[value] if unit == 0 else 0.0
            for action in range(action_count - 1, -1, -1):
                if unit > 0:
                    remaining += scratch[action]
                scratch[action] = 0.0
                if hazards[value, unit, action] > 0:
                    scratch[action] = remaining * hazards[value, unit, action]
                    remaining -= scratch[action]
                    masses[unit, action] += scratch[action]


@jit_kernel("the equilibrium solver")
def sample_actions(hazards: Floats, uniforms: Floats, actions: Ints, fractions: Floats) -> None:
    """Invert the CDFs at `uniforms` (values, units); `fractions` gets the position within each action."""
    value_count, unit_count, action_count = hazards.shape
    for value in range(value_count):
        action = action_count - 1
        for unit in range(unit_count):
            cdf, level = 1.0, min(max(uniforms[value, unit], 1e-12), 1 - 1e-12)
            while action > 0 and cdf * (1 - hazards[value, unit, action]) > level:
                cdf *= 1 - hazards[value, unit, action]
                action -= 1
            actions[value, unit] = action
            fractions[value, unit] = 1 - (cdf - level) / max(cdf * hazards[value, unit, action], 1e-300)
