import dataclasses
import gc
import json
import logging
import math
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path
from typing import ClassVar

import hydra
import matplotlib
import numpy as np
import pandas as pd
import pytest
import threadpoolctl
import torch
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

import emdcli

ROOT = Path(__file__).parents[1]
SMALL = ["search=random", "search.budget=3", "measure.samples=100", "certifier.samples=200", "workers=1"]
TRAINING = [
    "search.steps=5",
    "certifier.samples=2",
    "certifier.steps=2",
    "certifier.revenue_samples=100",
    "workers=1",
]


@pytest.fixture(autouse=True)
def enter_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def create_simulator(scale=1.0):
    """The class is local, so no module path names it, as in a notebook."""

    class PostedPrice:
        players, strategies = 1, ("buy",)
        parameters: ClassVar = {"price": (0.0, 1.0)}
        objective_range = utility_range = (0, 1)

        def __init__(self):
            self.scale = scale

        def simulate(self, theta, profile, rng, count):
            surplus = self.scale * rng.random(count) - theta["price"]
            return surplus.clip(0)[:, None], (surplus > 0) * theta["price"]

    return PostedPrice()


def create_network_class():
    class Network(torch.nn.Module):
        def __init__(self, bidders, items, slope=1.0):
            super().__init__()
            self.slope, self.price = slope, torch.nn.Parameter(torch.rand(()))

        def forward(self, bids):
            allocation = torch.sigmoid(self.slope * (bids - self.price)) / bids.shape[1]
            return allocation, (allocation * bids).sum(2) / 2

    return Network


def get_process_state():
    return (
        Path.cwd(), list(sys.path), dict(os.environ), gc.get_threshold(), signal.getsignal(signal.SIGINT),
        logging.root.level, list(logging.root.handlers), dict(dict.items(matplotlib.rcParams)),
        torch.get_num_threads(), torch.get_rng_state().tolist(), torch.is_grad_enabled(),
        OmegaConf.create({"time": "${now:%Y}"}).time, hydra.version.getbase(),
        hydra.core.global_hydra.GlobalHydra.instance().hydra,
    )  # fmt: skip


def test_import_loads_no_heavy_library():
    code = "import sys, emdcli; emdcli.run_experiment; assert not {'numpy', 'hydra'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


def test_successive_runs_give_the_numbers_of_the_command():
    overrides = ["search=gp", "search.budget=13", "measure.samples=100", "baseline.theta=[0]", "workers=1"]
    environment = {"PYTHONPATH": str(ROOT), "PATH": os.environ["PATH"]}
    subprocess.run(
        [sys.executable, "-m", "emdcli", "run", *overrides, "out=command"], env=environment, check=True
    )
    expected = emdcli.load_run("command")
    for _ in range(2):
        result = emdcli.run_experiment(overrides)
        assert (result.theta, result.revenue, result.gain) == (
            expected.theta,
            expected.revenue,
            expected.gain,
        )
        pd.testing.assert_frame_equal(result.tables["measurements"], expected.tables["measurements"])
    assert vars(result.revenue) == json.loads(Path("command/summary.json").read_text())["revenue"]
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.theta = None


def test_simulator_object_runs_displays_and_resumes():
    result = emdcli.run_experiment(SMALL, simulator=create_simulator(), output_directory="run")
    price = result.design["price"]
    assert result.revenue.low < price * (1 - price) < result.revenue.high
    assert result.config["domain"] == {"_target_": "<simulator>"}
    assert "Revenue" in result._repr_html_() and "data:image/png" in result._repr_html_()
    with pytest.raises(emdcli.InputError, match="simulator="):
        emdcli.resume_run("run", ["search.budget=4"])
    with pytest.raises(emdcli.ReplayMismatch):
        emdcli.resume_run("run", ["search.budget=4"], simulator=create_simulator(0.9))
    assert (
        len(
            emdcli.resume_run("run", ["search.budget=4"], simulator=create_simulator()).tables["measurements"]
        )
        == 4
    )


def test_sweep_copies_a_simulator_and_leaves_no_workers():
    children = set(multiprocessing.active_children())
    sweep = emdcli.run_sweep([*SMALL, "seed=0,1"], simulator=create_simulator(), output_directory="sweep")
    assert set(multiprocessing.active_children()) <= children
    same, other = (emdcli.run_experiment(SMALL, simulator=create_simulator(scale)) for scale in (1.0, 0.9))
    assert sweep.is_complete and sweep.runs[0].revenue == same.revenue
    digests = [run.config["origin"]["inputs"] for run in (sweep.runs[0], same, other)]
    assert digests[0] == digests[1] != digests[2]
    assert emdcli.load_run("sweep").runs == sweep.runs
    assert len(emdcli.compare_runs(["sweep", other.directory]).tables["results"]) == 3


def test_network_class_trains_and_loads_without_changing_process_state():
    network_class = create_network_class()
    GlobalHydra.instance().clear()  # Tests of the composer leave theirs behind.
    with hydra.initialize_config_dir(str(Path.cwd()), version_base="1.2"), torch.no_grad():
        OmegaConf.register_new_resolver("now", lambda pattern: "the caller's", replace=True)
        expected_state = get_process_state()
        overrides = [*TRAINING, "search.model.slope=2", f"threads={torch.get_num_threads() + 1}"]
        result = emdcli.run_experiment(overrides, model=network_class, output_directory="run")
        emdcli.resume_run("run", ["label=again"], model=network_class)
        mechanism = emdcli.load_mechanism("run/mechanism.npz", network_class)
        assert get_process_state() == expected_state
    assert mechanism.net.slope == 2
    assert result.theta is None and result.regret.mean > 0
    assert sum("regret budget" in warning for warning in result.warnings) == 1


@pytest.mark.parametrize(
    ("file", "overrides", "path_override"),
    [
        ("values.csv", SMALL, "values.path"),
        ("bids.csv", [*SMALL, "values=csv", "values.kind=second_price_bids"], "values.path"),
        ("games.csv", ["domain=table", "domain.symmetric=true", "workers=1"], "domain.path"),
    ],
)
def test_dataframe_gives_the_result_of_its_file(file, overrides, path_override):
    path = ROOT / "examples" / file
    choices = [] if file == "games.csv" else ["values=csv"]
    expected = emdcli.run_experiment([*choices, *overrides, f"{path_override}={path}"])
    data = pd.read_csv(path)
    result = emdcli.run_experiment(overrides, data=data, output_directory="run")
    assert (result.theta, result.revenue) == (expected.theta, expected.revenue)
    assert file != "values.csv" or result.revenue.high == math.inf
    assert emdcli.resume_run("run", data=data.copy()).revenue == expected.revenue
    with pytest.raises(emdcli.InputError, match="has changed"):
        emdcli.resume_run("run", data=data.head(-1))


def test_edited_module_is_imported_again():
    source = (
        "class Game:\n    players, strategies, parameters = 1, {}, {{'x': (0, 1)}}\n    simulate = print\n"
    )
    for strategies in (["a"], ["a", "b"]):
        Path("edited_game.py").write_text(source.format(strategies))
        cost = emdcli.estimate_cost([*SMALL, "domain=custom", "domain._target_=edited_game.Game"])
        assert cost.jobs[""].search_simulation_count == 3 * 100 * len(strategies)


def test_openblas_has_one_thread_during_a_run(monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    simulator, counts = create_simulator(), set()
    openblas = threadpoolctl.ThreadpoolController().select(internal_api="openblas")

    def record_thread_count(*arguments):
        counts.update(library["num_threads"] for library in openblas.info())
        return type(simulator).simulate(simulator, *arguments)

    simulator.simulate = record_thread_count
    with openblas.limit(limits=2):
        emdcli.run_experiment(SMALL, simulator=simulator)
        assert {library["num_threads"] for library in openblas.info()} == {2}
    assert counts == {1}


def test_exit_in_user_code_raises_emd_error():
    Path("exiting_game.py").write_text("raise SystemExit(3)")
    with pytest.raises(emdcli.EmdError, match=r"sys.exit\(3\)"):
        emdcli.run_experiment(["domain=custom", "domain._target_=exiting_game.Game"])


@pytest.mark.parametrize(
    ("overrides", "arguments", "message"),
    [
        ("domain=adx", {}, "list of strings"),
        (["seed=0,1"], {}, "run_sweep"),
        (["domain=adx"], {"simulator": create_simulator()}, "remove the override of domain"),
        ([], {"simulator": type(create_simulator())}, "must be an instance"),
        ([], {"model": torch.nn.Linear(1, 1)}, "must be a class"),
        (["search=ama"], {"model": create_network_class()}, "no key search.model"),
        ([], {"data": np.zeros(3)}, "DataFrame"),
        (["values.path=a.csv"], {"data": pd.DataFrame()}, "not both"),
        (["domain=adx"], {"data": pd.DataFrame()}, "would not be used"),
    ],
)
def test_invalid_argument_raises_input_error(overrides, arguments, message):
    with pytest.raises(emdcli.InputError, match=message):
        emdcli.run_experiment(overrides, **arguments)
    assert not list(Path().iterdir())


def test_sweep_rejects_an_object_that_it_cannot_copy_in_memory():
    simulator = create_simulator()
    with pytest.raises(emdcli.InputError, match="pickle"):
        emdcli.run_sweep([*SMALL, "hydra/launcher=submitit_local"], simulator=simulator)
    simulator.lock = threading.Lock()
    with pytest.raises(emdcli.InputError, match="cannot copy simulator="):
        emdcli.run_sweep(SMALL, simulator=simulator)
