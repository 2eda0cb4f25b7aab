"""Local search for equilibria on a support that subdivision does not resolve, and the test of a candidate."""

import numpy as np

from emdcli.games.role_profiles import compute_multinomial_probabilities, enumerate_counts
from emdcli.games.roles import RoleStructure
from emdcli.runtime.arrays import Floats

MAX_NEWTON_STEPS = 30
REGRET_TOLERANCE = 1e-7


def compute_relative_regrets(
    structure: RoleStructure, payoffs: list[Floats], mixtures: Floats, tolerance: float
) -> Floats:
    """Return the regret beyond `tolerance` of `mixtures` (mixtures, strategies) in a canonical game.

    A role's regret is relative to its expected loss against the ex-post best response, plus its smallest
    nonzero loss. A large payoff therefore affects the result only to the extent that it is played.
    """
    regrets = np.zeros(len(mixtures))
    for role_index, (tensor, strategies) in enumerate(zip(payoffs, structure.strategy_slices, strict=True)):
        weights = _compute_opponent_probabilities(structure, role_index, mixtures)
        values = weights @ tensor.reshape(-1, tensor.shape[-1])
        achieved = (values * mixtures[:, strategies]).sum(axis=1)
        scales = -achieved - tensor.max(where=tensor < 0, initial=-np.inf)
        regrets = np.maximum(regrets, (values.max(axis=1) - achieved - tolerance) / scales)
    return regrets


def solve_indifference(structure: RoleStructure, payoffs: list[Floats], starts: Floats) -> Floats:
    """Return the interior mixtures that make each role indifferent, by Gauss-Newton steps from `starts`."""
    gains = [(tensor[..., 1:] - tensor[..., :1]).reshape(tensor[..., 0].size, -1) for tensor in payoffs]
    counts = [_get_opponent_counts(structure, role_index) for role_index in range(len(payoffs))]
    is_member = np.eye(len(payoffs))[:, structure.strategy_roles]
    mixtures, solutions = starts, []
    for _ in range(MAX_NEWTON_STEPS):
        residuals = [np.zeros((len(mixtures), len(payoffs)))]
        jacobians = [np.broadcast_to(is_member, (len(mixtures), *is_member.shape))]
        for role_index, (role_gains, role_counts) in enumerate(zip(gains, counts, strict=True)):
            terms = _compute_opponent_probabilities(structure, role_index, mixtures)[:, None] * role_gains.T
            terms /= np.abs(terms).sum(axis=2, keepdims=True) + 1e-300
            residuals.append(terms.sum(axis=2))
            jacobians.append(terms @ role_counts / mixtures[:, None])
        residual, jacobian = np.hstack(residuals), np.concatenate(jacobians, axis=1)
        is_solved = np.abs(residual).max(axis=1) < 1e-11
        solutions.append(mixtures[is_solved])
        # The ridge term keeps the normal equations regular on a continuum of solutions.
        normal = jacobian.mT @ jacobian
        normal += 1e-13 * normal.max(axis=(1, 2), keepdims=True) * np.eye(normal.shape[1])
        steps = np.linalg.solve(normal, jacobian.mT @ residual[..., None])[..., 0]
        mixtures = structure.normalize_mixtures(np.maximum(mixtures - steps, mixtures / 10))
        mixtures = mixtures[~is_solved & (mixtures.min(axis=1) > 1e-12)]
        if not len(mixtures):
            break
    return np.concatenate(solutions)


def _compute_opponent_probabilities(structure: RoleStructure, role_index: int, mixtures: Floats) -> Floats:
    """Return the distribution (mixtures, opponent profiles) that a player of one role faces."""
    weights = np.ones((len(mixtures), 1))
    for axis, (role, strategies) in enumerate(zip(structure.roles, structure.strategy_slices, strict=True)):
        if player_count := role.player_count - (axis == role_index):
            factor = compute_multinomial_probabilities(player_count, mixtures[:, strategies])
            weights = (weights[:, :, None] * factor[:, None]).reshape(-1, weights.shape[1] * factor.shape[1])
    return weights


def _get_opponent_counts(structure: RoleStructure, role_index: int) -> Floats:
    """Return the player counts (opponent profiles, strategies) that a player of one role faces."""
    counts = np.zeros((1, 0))
    for axis, role in enumerate(structure.roles):
        factor = enumerate_counts(role.player_count - (axis == role_index), role.strategy_count)
        counts = np.hstack([np.repeat(counts, len(factor), axis=0), np.tile(factor, (len(counts), 1))])
    return counts
