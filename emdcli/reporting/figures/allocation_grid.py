"""A two-item mechanism's allocation on a grid, from which its heat map is drawn."""

import numpy as np
import pandas as pd
import torch

from emdcli.mechanisms.base import Mechanism

POINTS_PER_AXIS = 101


def compute_allocation_grid(mechanism: Mechanism) -> pd.DataFrame:
    """Return `allocation.csv`: bidder 0's probability of winning each of two items, on a grid of its values.

    The other bidders bid the midpoints of their value ranges.
    """
    shape = mechanism.shape
    axes = (np.linspace(shape.low[0, item], shape.high[0, item], POINTS_PER_AXIS) for item in range(2))
    values = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    good_matrix = shape.demand_type.build_good_matrix(2)
    bids = np.tile((shape.low + shape.high) / 2, (len(values), 1, 1))
    bids[:, 0] = values @ good_matrix.T
    with torch.no_grad():
        batches = torch.tensor(bids, dtype=torch.float32).split(mechanism.batch_size)
        probabilities = torch.cat([mechanism(batch)[0][:, 0] for batch in batches]).numpy() @ good_matrix
    columns = np.hstack([values, probabilities.round(4)])
    return pd.DataFrame(columns, columns=["v_0", "v_1", "chance_0", "chance_1"])
