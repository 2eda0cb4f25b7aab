import json
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from emdcli.domains.external.checks import SimulatorChecks
from emdcli.domains.external.command import SubprocessSimulator
from emdcli.domains.external.custom import adapt_simulator
from emdcli.domains.external.hypothesis_tests import find_dependence, find_nonzero_mean
from emdcli.domains.external.table import TabularGame
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError, InputError

CUSTOM = "domain=custom workers=1 domain._target_=tests.domains.external.test_checks."
SMALL = "search=random search.budget=4 measure.samples=500"
UNSEEDED_RNG = np.random.default_rng(5)
CORRECT_SAMPLERS = {
    "correct": lambda rng, n: rng.random(n),
    "deterministic": lambda rng, n: np.full(n, 0.7),
    "rounding_error": lambda rng, n: 0.7 + 1e-15 * (np.arange(n) % 4),
    "rare_event": lambda rng, n: 1.0 * (rng.random(n) < 0.002),
    "discrete": lambda rng, n: rng.integers(0, 3, n) / 2,
}
FAULTY_SAMPLERS = {
    "fixed_seed": (lambda rng, n: np.random.default_rng(0).random(n), "ignores `rng`"),
    "fixed_seed_binary": (lambda rng, n: 1.0 * np.random.default_rng(0).integers(0, 2, n), "ignores `rng`"),
    "partly_fixed": (
        lambda rng, n: (np.random.default_rng(0).random(n) + rng.random(n)) / 2,
        "ignores `rng`",
    ),
    "own_generator": (lambda rng, n: UNSEEDED_RNG.random(n), "same seed gave different"),
    "one_draw_per_call": (lambda rng, n: np.full(n, rng.random()), "not independent"),
    "shared_shock": (lambda rng, n: 0.2 * rng.random() + 0.8 * rng.random(n), "not independent"),
    "repeated_draws": (lambda rng, n: rng.random(n).repeat(2)[:n], "not independent"),
    "resampled_pool": (lambda rng, n: rng.choice(rng.random(20), n), "not independent"),
}


class PostedPrice:
    players = 1
    strategies = ("buy",)
    objective_range = utility_range = (0, 1)
    simulation_count = 0

    def __init__(self, mode="correct", **attributes):
        self.parameters = {"price": (0.0, 1.0)}
        self.draw_values = CORRECT_SAMPLERS.get(mode) or FAULTY_SAMPLERS[mode][0]
        vars(self).update(attributes)

    def simulate(self, theta, profile, rng, count):
        PostedPrice.simulation_count += count
        values = self.draw_values(rng, count)
        is_sold = values >= theta["price"]
        return (is_sold * (values - theta["price"]))[:, None], is_sold * theta["price"]


class FirstPrice:
    symmetric = True
    strategies = ("0.3", "0.6")
    objective_range = utility_range = (0, 4)

    def __init__(self, highs=(1, 4)):
        self.highs, self.players, self.parameters = highs, len(highs), {"reserve": (0.0, 1.0)}

    def simulate(self, theta, profile, rng, count):
        values = rng.random((count, self.players)) * self.highs
        bids = values * np.array(profile, dtype=float)
        is_winner = (bids == bids.max(1, keepdims=True)) & (bids >= theta["reserve"])
        return is_winner * (values - bids), (is_winner * bids).sum(1)


def run_checks(simulator, seed=0, run_simulations=2_000_000):
    checks = SimulatorChecks.plan(simulator, RoleProfileIndex(simulator.spec.players).rows, run_simulations)
    try:
        checks.check_designs([(0.3,)], ExecutionContext(seed=seed))
    finally:
        simulator.close()


def read_summary(directory):
    return json.loads(Path(directory, "summary.json").read_text())


@pytest.mark.parametrize("mode", CORRECT_SAMPLERS)
@pytest.mark.parametrize("batch", [1, 1024])
def test_a_correct_simulator_passes(mode, batch):
    for seed in range(3):
        run_checks(adapt_simulator(PostedPrice(mode, batch=batch)), seed, 2_000 * (batch + 9))


@pytest.mark.parametrize("mode", FAULTY_SAMPLERS)
def test_a_faulty_simulator_is_refused(mode):
    with pytest.raises(EmdError, match=rf"price=0.3.*\(buy\).*{FAULTY_SAMPLERS[mode][1]}"):
        run_checks(adapt_simulator(PostedPrice(mode)))


@pytest.mark.parametrize("probability", [0.02, 0.5])
def test_false_rejections_are_rarer_than_alpha(probability):
    rng, trial_count, alpha = np.random.default_rng(0), 200, 0.1
    samples = 1.0 * (rng.random((trial_count, 2, 16, 8)) < probability)
    assert sum(find_dependence(a, 1e-6, alpha) is not None for a, _ in samples) <= alpha * trial_count
    assert sum(find_nonzero_mean(a - b, np.zeros(8), alpha) is not None for a, b in samples) <= 20


@pytest.mark.parametrize("highs", [(1, 1), (2, 2, 2, 2)])
def test_true_symmetry_passes(highs):
    run_checks(adapt_simulator(FirstPrice(highs)))


@pytest.mark.parametrize("highs", [(1, 4), (1, 1.3), (2, 2, 2, 3)])
def test_false_symmetry_names_two_profiles(highs):
    with pytest.raises(EmdError, match=r"FirstPrice.symmetric is true.*profile \(0.*profile \(0"):
        run_checks(adapt_simulator(FirstPrice(highs)))


@pytest.mark.parametrize(
    ("seed", "draw", "message"),
    [("0", "rng.random()", "ignores `rng`"), ("request['seed']", "first", "not independent")],
)
def test_a_faulty_program_is_refused(seed, draw, message):
    program = f"""import json, random, sys
for request in map(json.loads, sys.stdin):
    rng = random.Random({seed}); first = rng.random()
    values = [{draw} for _ in range(request['count'])]
    print(json.dumps(dict(utilities=[[v] for v in values], objective=values)), flush=True)"""
    command = [sys.executable, "-S", "-c", program]
    with pytest.raises(EmdError, match=message):
        run_checks(SubprocessSimulator(command=command, parameters={"fee": [0, 1]}, strategies=[["a"]]), 0, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("PostedPrice +domain.mode=fixed_seed", "ignores `rng`"),
        ("PostedPrice +domain.mode=one_draw_per_call", "not independent"),
        ("PostedPrice +domain.mode=one_draw_per_call search=fixed search.theta=[0.4]", "not independent"),
        ("FirstPrice", "symmetric is true"),
    ],
)
def test_a_failed_check_stops_the_run(emd, arguments, message):
    assert message in emd(f"run {CUSTOM}{arguments} out=run", status=1).err
    assert "revenue" not in read_summary("run")


def test_checks_are_planned_and_count_toward_the_limit(emd):
    arguments = f"{CUSTOM}PostedPrice search=random measure.samples=500 limits.simulations=6000"
    planned = [int(n.replace(",", "")) for n in re.findall(r"at most ([\d,]+)", emd(f"plan {arguments}").out)]
    PostedPrice.simulation_count = 0
    emd(f"run {arguments} out=run")
    summary = read_summary("run")
    counts = [summary[key] for key in ("simulations", "fresh_simulations", "check_simulations")]
    assert sum(counts) == PostedPrice.simulation_count <= sum(planned) == 6000
    assert counts[2] == planned[2] < 330
    assert "simulator checks need" in emd(f"run {CUSTOM}PostedPrice limits.simulations=100", status=2).err


def test_other_attributes_are_ignored(emd):
    attributes = " ".join(f"+domain.{name}=3" for name in ("available", "training_profiles", "spec", "close"))
    emd(f"run {CUSTOM}PostedPrice {SMALL} out=plain")
    emd(f"run {CUSTOM}PostedPrice {SMALL} {attributes} out=extended")
    assert read_summary("plain")["revenue"] == read_summary("extended")["revenue"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("symmetric", [[0], [1]]),
        ("symmetric", "false"),
        ("objective", len),
        ("players", True),
        ("batch", 2.5),
        ("timeout", "60"),
        ("noise_scale", True),
        ("objective_range", ("0", "1")),
    ],
)
def test_an_attribute_of_the_wrong_type_is_refused(name, value):
    with pytest.raises(InputError, match=f"PostedPrice.{name} must be"):
        adapt_simulator(PostedPrice(**{name: value}))


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ([0.2, 0.5, 0.2], "duplicate choice 0.2"),
        ({"choices": [1, 1.0]}, "duplicate choice 1"),
        ({"choices": [float("nan"), 1]}, "not a finite number"),
        ((0.0, 1.0, 0.05), r"\[low, high\].*choices"),
        ((0.0, 1.0, 11), r"\[low, high\].*choices"),
        ([1, 100, "log"], r"\[low, high\].*choices"),
        ({"integers": [0, 10], "step": 2}, "must be a range"),
        ({"integers": [2**60, 2**60 + 9]}, "must lie within"),
        ((1.0, 1.0 + 1e-15), "too narrow"),
        ((-1e308, 1e308), "too wide"),
    ],
)
def test_a_malformed_parameter_is_refused(declaration, message):
    with pytest.raises(InputError, match=message):
        adapt_simulator(PostedPrice(parameters={"price": declaration}))


@pytest.mark.parametrize(
    "declaration", [[0.2, 0.5, 0.8], (1, 2, 3), range(0, 6, 2), {"choices": [0, 1, 0.5]}]
)
def test_three_unambiguous_choices_are_accepted(declaration):
    assert (
        adapt_simulator(PostedPrice(parameters={"price": declaration})).spec.space.count_grid_points(9) == 3
    )


def test_a_design_by_name_and_an_integer_in_scientific_notation(emd):
    design = "domain=fpa search=fixed 'search.theta={reserve:0.5}'"
    emd(f"run {design} 'baseline.theta={{reserve:0.1}}' measure.samples=1e4 out=run")
    summary = read_summary("run")
    assert (summary["theta"], summary["baseline"]["theta"], summary["simulations"]) == ([0.5], [0.1], 10_000)
    assert "parameters reserve" in emd("run search=fixed 'search.theta={price:0.5}'", status=2).err
    assert "type int" in emd(f"run {design} measure.samples=1.5", status=2).err


@pytest.mark.parametrize(
    ("highs", "profiles", "is_refused"),
    [
        ((1, 1), ["0.3 0.3", "0.3 0.6", "0.6 0.3", "0.6 0.6"], False),
        ((1, 4), ["0.3 0.6", "0.6 0.3"], True),
        ((1, 4), ["0.3 0.3"], True),
    ],
)
def test_a_table_that_contradicts_symmetry_is_refused(tmp_path, highs, profiles, is_refused):
    rows = []
    for profile in ["0.3 0.3", "0.3 0.6", "0.6 0.3", "0.6 0.6"]:
        count, rng = 1000 if profile in profiles else 2, np.random.default_rng(0)
        utilities, revenues = FirstPrice(highs).simulate({"reserve": 0}, profile.split(), rng, count)
        rows += [(0, *profile.split(), *u, r) for u, r in zip(utilities, revenues, strict=True)]
    columns = ["theta_reserve", "strategy_1", "strategy_2", "utility_1", "utility_2", "revenue"]
    pd.DataFrame(rows, columns=columns).to_csv(path := tmp_path / "games.csv", index=False)
    if is_refused:
        with pytest.raises(InputError, match=r"symmetric is true.*for \(0.*, and .*for \(0"):
            TabularGame(path=str(path), symmetric=True)
    else:
        assert TabularGame(path=str(path), symmetric=True).spec.players.has_interchangeable_players
