"""Log expected improvement, and the maximisation of acquisition functions."""

from collections.abc import Callable

import numpy as np
from scipy.special import erfcx

from emdcli.runtime.arrays import Floats
from emdcli.search.unit_cube import UnitCubeTransform

MAX_LISTED_CANDIDATES = 2048
ELITE_COUNT = 4


def compute_log_expected_improvement(mean: Floats, std: Floats, best: float) -> Floats:
    """Return log E max(N(`mean`, `std`²) − `best`, 0), elementwise.

    It stays finite where the expected improvement itself underflows (Ament et al. 2023).
    """
    z = ((mean - best) / std).clip(-1e6)
    negative_z = -np.abs(z)
    log_density = -(negative_z**2 + np.log(2 * np.pi)) / 2
    log_tail = log_density + np.log1p(negative_z * np.sqrt(np.pi / 2) * erfcx(-negative_z / np.sqrt(2)))
    # With h(z) = φ(z) + z Φ(z), h(z) = z + h(−z).
    with np.errstate(divide="ignore"):
        return np.log(std) + np.logaddexp(log_tail, np.log(z.clip(0)))


def rank_candidates(
    cube: UnitCubeTransform,
    acquisition: Callable[[Floats], Floats],
    starts: Floats,
    step_sizes: list[float],
    rng: np.random.Generator,
) -> Floats:
    """Return candidate points (candidates, axes) in decreasing order of `acquisition`.

    The candidates are `starts` (n, axes) and, for each of `step_sizes`, perturbations of the best ones so
    far. If the domain lists its designs, up to `MAX_LISTED_CANDIDATES` of those are ranked instead.
    """
    if cube.listed_points is not None:
        points = rng.permutation(cube.listed_points)[:MAX_LISTED_CANDIDATES]
        return points[np.argsort(-acquisition(points), kind="stable")]
    points = cube.snap_points(starts)
    scores = acquisition(points)
    for step_size in step_sizes:
        elite = points[np.argsort(-scores, kind="stable")[:ELITE_COUNT]]
        batch = cube.perturb_points(elite.repeat(len(starts) // (2 * ELITE_COUNT), axis=0), step_size, rng)
        points, scores = np.vstack([points, batch]), np.append(scores, acquisition(batch))
    return points[np.argsort(-scores, kind="stable")]
