"""Write the format-1 fixtures in `inputs/` and `runs/`.

Run this script with the released commit cee515c installed, on Python 3.11. It patches internals of
that commit, which alone defines format 1:

    RELEASE/.venv/bin/python tests/format1/generate.py [CASE ...]

Existing fixtures are never overwritten. Each case gets `finished/` and, where the stage writes checkpoints,
`interrupted_search/` and `interrupted_certification/`: the same command, stopped after a checkpoint write.
The working directory, a copy of `inputs/`, is stored as the placeholder `/WORKING_DIRECTORY`.
"""

import contextlib
import itertools
import shlex
import shutil
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from emdcli.core import store
from matplotlib.figure import Figure

import emdcli
from emdcli.cli import main

ROOT = Path(__file__).resolve().parent
EXAMPLES = Path(emdcli.__file__).parents[1] / "examples"
PLACEHOLDER = "/WORKING_DIRECTORY"
OMITTED_FILES = ("*.png", "*.pdf", "*.html", ".lock")

SEQUENTIAL = "search.budget=5 search.initial=2 measure.samples=200"
AUCTION = "certifier.samples=2 certifier.revenue_samples=200"
AUDIT = f"{AUCTION} certifier.candidates=16 certifier.starts=2 certifier.steps=3"
GRADIENT = f"certifier=gradient {AUCTION} certifier.steps=5"
NETWORK = "search.steps=6 search.hidden=[4]"

# An interrupt point is a glob of checkpoint paths, and the number of matching writes that complete.
SEARCH_SAMPLING = ("*/search/sampling/*", 4)
CERTIFIER_SAMPLING = ("*/certify-*/sampling/*", 1)
TRAINING = ("*/search/training", 4)
REGRET = ("*/certify-*/regret", 1)

# Case name: (arguments of `emd run`, interrupt point in the search, interrupt point in the certification).
CASES = {
    "exhaustive": (
        "domain=fpa values=scipy values.name=beta values.shapes=[2,3] equilibrium=ce search=exhaustive "
        "search.grid=5 measure.samples=4000 certifier.samples=20000",
        ("*/search/race_0", 7),
        CERTIFIER_SAMPLING,
    ),
    "fixed": (
        "domain=multi_item values=discrete equilibrium=nash search=fixed search.theta=[1.5,1.5] trials=2 "
        "baseline.theta=[1.0,1.0] measure.samples=200",
        ("*/search/sampling/*", 2),
        CERTIFIER_SAMPLING,
    ),
    "random": (
        "domain=adx domain.users=20 domain.agents=2 search=random search.budget=3 trials=2 "
        "measure.samples=20 certifier.samples=5000",
        SEARCH_SAMPLING,
        CERTIFIER_SAMPLING,
    ),
    "gp": (
        f"domain=fpa values=csv values.path=values.csv equilibrium=mixed search=gp {SEQUENTIAL}",
        SEARCH_SAMPLING,
        CERTIFIER_SAMPLING,
    ),
    "gp_m": (
        f"--config-dir conf domain=shading_class equilibrium=sink search=gp_m {SEQUENTIAL} "
        "certifier.samples=3000",
        SEARCH_SAMPLING,
        CERTIFIER_SAMPLING,
    ),
    "gp_n": (
        f"--config-dir conf domain=shading equilibrium=alpharank search=gp_n {SEQUENTIAL} "
        "certifier.samples=3000",
        SEARCH_SAMPLING,
        CERTIFIER_SAMPLING,
    ),
    "adaptive": (
        "domain=fpa values=csv values.path=bids.csv values.kind=first_price_bids "
        f"search=adaptive {SEQUENTIAL}",
        SEARCH_SAMPLING,
        CERTIFIER_SAMPLING,
    ),
    "skopt": (
        f"--config-dir conf experiment=density domain=fpa search=skopt {SEQUENTIAL} certifier.samples=20000",
        SEARCH_SAMPLING,
        CERTIFIER_SAMPLING,
    ),
    "table": (
        "domain=table domain.path=games.csv domain.objective_range=[0,1] domain.utility_range=[0,1] "
        "domain.symmetric=true search=exhaustive search.adaptive=false",
        ("*/search/sampling/*", 2),
        CERTIFIER_SAMPLING,
    ),
    "regretnet": (
        f"setting=2x3 values=csv values.path=values.csv search=regretnet {NETWORK} {GRADIENT}",
        TRAINING,
        REGRET,
    ),
    "custom_network": (
        "--config-dir conf setting=2x3 values=scipy values.name=expon values.cap=3 search=my_net "
        f"search.model.width=4 search.steps=6 {AUDIT}",
        TRAINING,
        REGRET,
    ),
    "regretnet_paper": (
        "setting=2x3 search=regretnet_paper search.hidden=[4] search.steps=104 search.batch=4 "
        "search.profiles=8 search.misreport_steps=1 certifier=none",
        ("*/search/training", 2),
        None,
    ),
    "proportionnet": (
        f"setting=2x3 search=proportionnet search.distance=0.2 {NETWORK} {AUDIT}",
        TRAINING,
        REGRET,
    ),
    "sinkhorn": (f"setting=2x3_unit search=sinkhorn {NETWORK} {GRADIENT}", TRAINING, REGRET),
    "certifiable": (
        "domain=multi_item domain.items=1 search=certifiable search.payment=linear search.distill=1 "
        f"{NETWORK} certifier=bnb {AUCTION}",
        TRAINING,
        REGRET,
    ),
    "ama": (
        f"setting=2x3 values=discrete search=ama search.entries=4 search.steps=6 {AUDIT}",
        TRAINING,
        REGRET,
    ),
    "menu": (f"setting=1x2 search=menu search.entries=4 search.steps=6 {AUDIT}", TRAINING, REGRET),
    "lp": (f"setting=1x3 search=lp search.bins=3 {AUDIT}", ("*/search/program", 1), REGRET),
    "load_milp": (
        f"search=load search.path=certifiable.npz certifier=milp {AUCTION}",
        None,
        REGRET,
    ),
    "load_global": (
        f"search=load search.path=certifiable.npz certifier=global {AUCTION}",
        None,
        ("*/certify-*/worst", 1),
    ),
    "sweep": (
        "-m domain=fpa search=random,gp seed=0,1 search.budget=3 search.initial=2 measure.samples=200",
        ("*/1_*/checkpoints/search/measurements", 2),
        None,
    ),
}


def write_inputs(directory):
    """Write the user's code, configs and data, all derived from the release's examples."""
    shutil.copytree(EXAMPLES / "conf", directory / "conf")
    for name in ("my_net.py", "shading_game.py", "shading_program.py"):
        shutil.copy(EXAMPLES / name, directory)
    (directory / "conf/domain/shading_class.yaml").write_text(
        "# The example class, shading_game.py\ndefaults: [custom, _self_]\n"
        "_target_: shading_game.ShadingGame\nplayers: 2\n"
    )
    (directory / "conf/experiment").mkdir()
    (directory / "conf/experiment/density.yaml").write_text(
        "# @package _global_\nstudy:\n  title: Interval density\n  pictures: [density]\n"
    )
    pd.read_csv(EXAMPLES / "values.csv").head(1000).to_csv(directory / "values.csv", index=False)
    pd.read_csv(EXAMPLES / "bids.csv").query("auction <= 400").to_csv(directory / "bids.csv", index=False)
    games = pd.read_csv(EXAMPLES / "games.csv").groupby(["theta_reserve", "strategy_1", "strategy_2"])
    games.head(10).to_csv(directory / "games.csv", index=False)
    with tempfile.TemporaryDirectory() as temporary, contextlib.chdir(temporary):
        run_emd(f"domain=multi_item domain.items=1 search=certifiable {NETWORK} certifier=none", "run")
        shutil.copy("run/mechanism.npz", directory / "certifiable.npz")


@contextlib.contextmanager
def interrupt_after(pattern, write_count):
    """Raise KeyboardInterrupt after `write_count` checkpoint writes whose path matches `pattern`."""
    counter = itertools.count(1)

    def wrap_writer(write):
        def write_and_count(self, name, content):
            write(self, name, content)
            if self.folder and fnmatch(str(self.folder / name), pattern) and next(counter) == write_count:
                raise KeyboardInterrupt

        return write_and_count

    with (
        patch.object(store, "SNAPSHOT_SECONDS", 0),
        patch.object(store.Store, "save", wrap_writer(store.Store.save)),
        patch.object(store.Store, "append", wrap_writer(store.Store.append)),
    ):
        yield


def run_emd(arguments, output_directory, expected_status=0):
    status = main(["run", *shlex.split(arguments), "workers=1", f"out={output_directory}"])
    if status != expected_status:
        raise RuntimeError(f"emd run {arguments}: exit status {status}, expected {expected_status}")


def write_outcomes(mechanism_path, output_path):
    """Record the mechanism's allocation and payments on seeded bids."""
    model = {"_target_": "my_net.Net"} if output_path.parent.name == "custom_network" else None
    mechanism = emdcli.load_mechanism(mechanism_path, model)
    low, high = mechanism.shape.low, mechanism.shape.high
    bids = np.random.default_rng(0).uniform(low, high, (16, *low.shape)).astype(np.float32)
    allocation, payments = mechanism(torch.tensor(bids))
    np.savez(output_path, bids=bids, allocation=allocation.numpy(), payments=payments.numpy())


def replace_working_directory(directory):
    """Replace the absolute working directory with PLACEHOLDER in every file below `directory`."""
    for path in (*directory.rglob("*.yaml"), *directory.rglob("*.json"), *directory.rglob("*.csv")):
        path.write_text(path.read_text().replace(str(Path.cwd()), PLACEHOLDER))
    for path in directory.rglob("mechanism.npz"):
        with np.load(path) as archive:
            arrays = dict(archive)
        np.savez(path, **arrays | {"spec": arrays["spec"].item().replace(str(Path.cwd()), PLACEHOLDER)})


def write_case(name):
    """Run one case in the current directory, then copy it to `runs/`."""
    arguments, search_point, certification_point = CASES[name]
    run_emd(arguments, f"{name}/finished")
    for stage, point in (("search", search_point), ("certification", certification_point)):
        if point:
            with interrupt_after(*point):
                run_emd(arguments, f"{name}/interrupted_{stage}", expected_status=130)
    if (mechanism_path := Path(name, "finished/mechanism.npz")).exists():
        write_outcomes(mechanism_path, Path(name, "outcomes.npz"))
    replace_working_directory(Path(name))
    shutil.copytree(name, ROOT / "runs" / name, ignore=shutil.ignore_patterns(*OMITTED_FILES))


def write_fixtures(names):
    if not (ROOT / "inputs").exists():
        write_inputs(ROOT / "inputs")
    with tempfile.TemporaryDirectory() as temporary, contextlib.chdir(temporary):
        shutil.copytree(ROOT / "inputs", temporary, dirs_exist_ok=True)
        for name in names:
            if not (ROOT / "runs" / name).exists():
                write_case(name)


if __name__ == "__main__":
    with patch.object(Figure, "savefig"):  # Figures are omitted, and dominate the run time.
        write_fixtures(sys.argv[1:] or CASES)
