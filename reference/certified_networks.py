"""The networks of Curry, Chiang, Goldstein and Dickerson (2020), with the regrets that Gurobi found."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd
import torch
from torch import Tensor

from emdcli.certification.batches import Columns
from emdcli.mechanisms.base import Mechanism
from emdcli.mechanisms.serialization import read_mechanism
from emdcli.runtime.arrays import Bools

WORST_CASE_REGRETS = {"1x2_fraction": 0.0556, "1x2_fraction_reg": 0.0169, "1x2_linear_reg": 0.0302}
"""The maximum regret over all profiles, from an independent search."""
NETWORK_NAMES = [*WORST_CASE_REGRETS, "2x2_fraction", "2x2_fraction_reg", "2x2_linear_reg", "2x3_linear_reg"]


class CertifiedNetwork(NamedTuple):
    network: Mechanism
    rows: pd.DataFrame
    profiles: Tensor


def load_certified_network(data_directory: Path, name: str) -> CertifiedNetwork:
    """Read the network `name` and its certified rows from `data_directory`/certified."""
    network, rows = (
        read_mechanism(data_directory / "certified" / f"{name}.npz"),
        pd.read_csv(data_directory / "certified" / f"{name}.csv"),
    )
    profiles = torch.tensor(rows.filter(regex="^v_").to_numpy(), dtype=torch.float32)
    return CertifiedNetwork(network, rows, profiles.reshape(-1, *network.low.shape))


def match_gurobi_regrets(columns: Columns, rows: pd.DataFrame) -> Bools:
    """Return, per row, whether the gap is at most 1e-4 and the bounds contain Gurobi's regret.

    Gurobi's regret is its incumbent at a relative gap of 1e-4.
    """
    found, bound, gurobi = columns["found"], columns["bound"], rows["certified_regret"].to_numpy()
    return (bound - found <= 1e-4) & (bound >= gurobi - 2e-5) & (found <= gurobi + 1e-4)
