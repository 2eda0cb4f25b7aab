"""The parts of GPU support that a CPU can check. `tests/test_gpu.py` has the rest."""

import numpy as np
import pandas as pd
import pytest
import torch

from emdcli.certification.regret.audit import RegretAudit
from emdcli.domains.multi_item import MultiItem
from emdcli.learning.optimizers import Soap
from emdcli.learning.regret import default_hyperparameters as defaults
from emdcli.learning.regret.regretnet import RegretNetSearch
from emdcli.learning.regret.sinkhorn import SinkhornSearch
from emdcli.learning.training_loop import TrainingStep
from emdcli.mechanisms.base import Mechanism
from emdcli.runtime.context import ExecutionContext
from emdcli.storage import checkpoints


@pytest.mark.parametrize(
    ("search", "setting"),
    [
        (RegretNetSearch(), MultiItem(bidders=3, items=4)),
        (RegretNetSearch(), MultiItem(demand="combinatorial")),
        (SinkhornSearch(), MultiItem(demand="unit")),
    ],
)
def test_training_step_reads_no_tensor_on_the_host(search, setting):
    """A tensor on the meta device has no data, so reading it or mixing it with a CPU's raises an error."""
    device = torch.device("meta")
    mechanism = search.build_mechanism(setting, ExecutionContext()).to(device)
    optimizer, step = Soap(mechanism, 1.0), TrainingStep(0, 0.0, np.random.default_rng(0), device)
    defaults.choose_sampler(setting, device)(mechanism, setting, step).regret.mean().backward()
    optimizer.begin_step(0.1)
    assert optimizer.step().is_meta


def test_merged_audit_batches_write_the_same_checkpoints(tmp_path, monkeypatch):
    setting, audit = MultiItem(), RegretAudit(samples=45, revenue_samples=100, steps=4, equilibrium=False)
    mechanism = RegretNetSearch().build_mechanism(setting, ExecutionContext())
    monkeypatch.setattr(Mechanism, "batch_size", 128)  # A checkpoint then holds 8 profiles.
    tables, row_counts = [], []
    for factor in (1, 4):
        monkeypatch.setattr(Mechanism, "device_batch_size", 128 * factor)
        store = checkpoints.FileCheckpointStore(tmp_path / str(factor))
        certificate = audit.certify_mechanism(mechanism, setting, ExecutionContext(device="cpu", store=store))
        tables.append(certificate.tables["regret"].drop(columns="seconds"))
        row_counts.append([len(record["columns"]["profile"]) for record in store.read_records("regret")])
    assert row_counts[0] == row_counts[1] == 2 * [8, 8, 8, 8, 8, 5]
    pd.testing.assert_frame_equal(*tables, atol=1e-5)
