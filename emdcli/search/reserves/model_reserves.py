"""Reserves per segment from a structural model of an ascending or first-price log."""

import numpy as np

from emdcli.domains.bid_logs.models.structural import StructuralModel
from emdcli.runtime.arrays import Floats

GRID_SIZE = 400
SMOOTHING_WINDOW = 0.35
"""The half-width of the local cubic fit, relative to the distance of the optimum from the lowest reserve."""


def fit_model_reserves(model: StructuralModel) -> list[Floats]:
    """Return reserves per tree level and node: each stratum's optimum times the price level."""
    leaf_strata, price_levels = model.stratification.leaf_strata, model.stratification.price_levels
    cell_strata = np.array([np.bincount(model.strata[cell.indices]).argmax() for cell in model.cells])
    multipliers = {
        stratum: _maximize_revenue(model, np.flatnonzero(cell_strata == stratum).tolist())
        for stratum in np.unique(cell_strata).tolist()
    }
    shared = multipliers[0] if 0 in multipliers else float(np.median([*multipliers.values()]))
    leaf_multipliers = np.array([multipliers.get(stratum, shared) for stratum in leaf_strata.tolist()])
    return [*(shared * levels for levels in price_levels[:-1]), leaf_multipliers * price_levels[-1]]


def _maximize_revenue(model: StructuralModel, cell_indices: list[int]) -> float:
    """Return the normalized reserve to which these cells' reserves are best raised; 0 if none gains."""
    knots = np.unique(np.concatenate([model.curves[index][0][1:] for index in cell_indices]))
    grid = np.quantile(knots, np.linspace(0, 1, GRID_SIZE))
    revenues = np.zeros(GRID_SIZE)
    for index in cell_indices:
        cell, (cell_grid, curves) = model.cells[index], model.curves[index]
        revenues += model.units[cell.indices].sum() * np.interp(
            np.maximum(grid, cell.reserve), cell_grid, curves[0]
        )
    best = int(revenues.argmax())
    if revenues[best] <= revenues[0] * (1 + 1e-9):
        return 0.0
    # The maximizer of a noisy curve converges at the cube-root rate; that of a local fit converges faster.
    offsets = np.linspace(-1, 1, 101)
    window = grid[best] + SMOOTHING_WINDOW * (grid[best] - grid[0]) * offsets
    window_revenues = np.interp(window, grid, revenues)
    smoothed_best = np.polyval(np.polyfit(offsets, window_revenues, 3), offsets).argmax()
    # A drop after the optimum, as at a common price point, is real and must not be smoothed.
    is_smooth = window_revenues[smoothed_best] - revenues[0] >= 0.9 * (revenues[best] - revenues[0])
    return float(window[smoothed_best] if is_smooth else grid[best])
