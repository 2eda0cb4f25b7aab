import pytest

from emdcli.certification.regret.bnb import BranchAndBoundCertifier
from emdcli.certification.regret.milp import MilpCertifier
from emdcli.certification.regret.misreports import find_best_misreports
from emdcli.domains.multi_item import MultiItem
from emdcli.runtime.errors import InputError
from reference.certified_networks import load_certified_network, match_gurobi_regrets
from tests.verification.example_networks import (
    assert_sound,
    make_random_network,
    make_spike_network,
    sample_profiles,
)


@pytest.mark.parametrize(
    ("architecture", "weights"),
    [
        ("linear", "dense"),
        ("linear", "large"),
        ("three bidders", "dead"),
        ("fraction", "dense"),
        ("shifted range", "dense"),
    ],
)
def test_milp_bounds_agree_with_bnb(architecture, weights):
    network = make_random_network(architecture, weights, seed=3)
    profiles = sample_profiles(network, 2)
    columns, bnb_columns = (
        certifier.create_regret_evaluator(network)(profiles, 0)
        for certifier in (MilpCertifier(), BranchAndBoundCertifier())
    )
    assert not columns["open"].any()
    assert (bnb_columns["found"] <= columns["bound"]).all()
    assert (columns["found"] <= bnb_columns["bound"]).all()
    assert_sound(network, profiles, 0, columns)


def test_narrow_spike_is_found():
    network = make_spike_network()
    columns = MilpCertifier().create_regret_evaluator(network)(sample_profiles(network, 1), 0)
    assert columns["found"] == pytest.approx(0.3, abs=1e-4)


def test_milp_bounds_agree_with_gurobi(reference_data):
    network, rows, profiles = load_certified_network(reference_data, "1x2_linear_reg")
    assert match_gurobi_regrets(
        MilpCertifier().create_regret_evaluator(network)(profiles[:3], 0), rows[:3]
    ).all()


def test_timeout_gives_open_gap():
    network = make_random_network("fraction", "dense")
    profiles = sample_profiles(network, 2)
    columns = MilpCertifier(seconds=1e-6).create_regret_evaluator(network)(profiles, 0)
    assert columns["open"].all()
    audit_regrets = find_best_misreports(network, profiles, 0).regret_lower_bound.numpy()
    assert audit_regrets.max() > 0.01 and (columns["found"] >= audit_regrets).all()
    assert_sound(network, profiles, 0, columns)


def test_smooth_network_error_suggests_bnb():
    with pytest.raises(InputError, match="use certifier=bnb"):
        MilpCertifier().check_mechanism(make_random_network("shared"), MultiItem(bidders=2, items=2))
