import numpy as np
import pytest
import torch

from emdcli.certification.baselines import ITEMWISE, compute_baselines
from emdcli.certification.regret.audit import RegretAudit
from emdcli.domains.multi_item import MultiItem
from emdcli.learning.lp.formulation import MechanismDesignLp, TypeSpace
from emdcli.learning.lp.solver import LpMechanismSolver
from emdcli.mechanisms import serialization
from emdcli.mechanisms.base import compute_utilities
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import InputError
from emdcli.runtime.random_streams import RandomStream
from emdcli.storage.checkpoints import FileCheckpointStore
from emdcli.values.discrete import DiscreteValues
from emdcli.values.uniform import UniformValues
from tests.auctions import compute_max_violation, train_mechanism

AUDIT = RegretAudit(samples=40, revenue_samples=20_000)
IRREGULAR = DiscreteValues(support=[1, 2, 3, 9], probabilities=[0.5, 0.05, 0.35, 0.1])


def solve_setting(setting, context=None, **options):
    mechanism, result = train_mechanism(LpMechanismSolver(**options), setting, context)
    return mechanism, result.program_value


def test_yao_setting_reaches_the_known_optimum(tmp_path):
    setting = MultiItem(values=DiscreteValues())
    mechanism, value = solve_setting(setting)
    serialization.save_mechanism(mechanism, tmp_path / "mechanism.npz")
    summary = AUDIT.certify_mechanism(
        serialization.read_mechanism(tmp_path / "mechanism.npz"), setting, ExecutionContext()
    ).to_summary()
    assert value == pytest.approx(3.125) == summary["optimum"]["revenue"]
    assert summary["revenue"]["low"] < 3.125 < summary["revenue"]["high"]
    assert summary["regret"]["max"] < 1e-6 and summary["ir_violation"]["rate"] == 0


def test_one_item_gives_myersons_ironed_auction():
    setting = MultiItem(bidders=3, items=1, values=IRREGULAR)
    assert solve_setting(setting)[1] == pytest.approx(
        compute_baselines(setting, RandomStream(0).take_slice(1), 0.1)[ITEMWISE].mean
    )


@pytest.mark.parametrize("domain", [{"bidders": 1, "items": 3}, {"demand": "unit"}, {"demand": "exactly"}])
@pytest.mark.parametrize("seed", range(3))
def test_symmetry_reduction_and_lazy_constraints_preserve_the_optimum(domain, seed):
    shape, rng = MultiItem(**domain).shape, np.random.default_rng(seed)
    points = np.broadcast_to(np.sort(rng.random(3)), (*shape.low.shape, 3))
    probabilities = rng.dirichlet(np.ones(3))[np.indices((3,) * shape.low.size)].prod(0).ravel()
    reduced = MechanismDesignLp(shape, TypeSpace(points, probabilities, True, True)).solve_program(
        ExecutionContext()
    )[1]
    unreduced = MechanismDesignLp(shape, TypeSpace(points, probabilities, False, False))
    z, u = unreduced._solve_relaxation(np.ones_like(unreduced.misreport_nodes, dtype=bool))
    assert probabilities @ reduced.sum(1) == pytest.approx(
        probabilities.repeat(shape.bidder_count) @ ((unreduced.values * z).sum(1) - u)
    )


def test_violated_constraints_are_added_and_the_solution_is_checkpointed(tmp_path, monkeypatch):
    shape, rng = MultiItem(bidders=1).shape, np.random.default_rng(3)
    points = np.sort(rng.random((1, 2, 8)))
    program = MechanismDesignLp(shape, TypeSpace(points, rng.dirichlet(np.full(64, 0.1)), False, False))
    context, rounds, solve_relaxation = (
        ExecutionContext(store=FileCheckpointStore(tmp_path)),
        [],
        program._solve_relaxation,
    )
    monkeypatch.setattr(
        program, "_solve_relaxation", lambda is_active: rounds.append(1) or solve_relaxation(is_active)
    )
    allocations, payments = program.solve_program(context)
    utility = program.values @ allocations[:, 0].T - payments.T
    assert len(rounds) > 1 and (utility.max(1) - utility.diagonal()).max() < 1e-6
    rounds.clear()
    assert np.array_equal(program.solve_program(context)[1], payments) and not rounds


@pytest.mark.parametrize(
    "setting",
    [
        MultiItem(values=UniformValues(low=100, high=[200, 300])),
        MultiItem(demand="exactly"),
        MultiItem(demand="combinatorial", values=UniformValues(low=1, high=2, bundle=1)),
    ],
)
def test_rounding_down_is_feasible_and_ir_for_any_bids_but_has_regret(setting):
    mechanism, value = solve_setting(setting, bins=2)
    bids = mechanism.low + 1.5 * (mechanism.high - mechanism.low) * torch.rand(2000, *mechanism.low.shape)
    allocation, payments = mechanism(bids)
    assert compute_max_violation(setting.shape, allocation) <= 1e-6
    assert compute_utilities(bids, allocation, payments).min() >= -1e-6 * setting.shape.width
    summary = AUDIT.certify_mechanism(mechanism, setting, ExecutionContext()).to_summary()
    assert summary["revenue"]["low"] < value < summary["revenue"]["high"] and summary["regret"]["mean"] > 0


def test_rounding_to_the_median_violates_ir_with_a_warning():
    certificate = AUDIT.certify_mechanism(
        solve_setting(MultiItem(), bins=3, rounding="middle")[0], MultiItem(), ExecutionContext()
    )
    assert certificate.to_summary()["ir_violation"]["mean"] > 0.005 and "pay more" in certificate.warnings[0]


@pytest.mark.parametrize(("domain", "bins"), [({"bidders": 3, "items": 10}, 5), ({"bidders": 1}, 100)])
def test_oversized_program_is_rejected(domain, bins):
    with pytest.raises(InputError, match="the limit is"):
        LpMechanismSolver(bins=bins).build_mechanism(MultiItem(**domain), ExecutionContext())
