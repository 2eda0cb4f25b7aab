import numpy as np
import pytest

from emdcli.domains.sealed_bid import SealedBidAuction
from emdcli.games.bayes_nash import solver
from emdcli.games.bayes_nash.bid_table import build_bid_table
from emdcli.runtime.errors import EmdError, InputError
from emdcli.runtime.random_streams import RandomStream
from emdcli.values.discrete import DiscreteValues
from emdcli.values.empirical import EmpiricalIidValues, EmpiricalProfiles
from emdcli.values.scipy import ScipyValues
from emdcli.values.uniform import UniformValues

PROFILES = np.zeros((1, 1), dtype=np.int64)
FRESH = RandomStream(0, held_out=True)


class EmpiricalValues(UniformValues):
    def __init__(self, distribution_class):
        self.distribution_class = distribution_class

    def build_distribution(self, bidders, items):
        training, held_out = np.random.default_rng(0).random((2, 20_000, bidders, items))
        return self.distribution_class(training, held_out, 1.0)


@pytest.mark.parametrize(
    ("settings", "theta"),
    [
        ({"values": ScipyValues(name="lognorm", shapes=[[[0.5], [1.0]]], cap=8)}, (1.0,)),
        ({"format": "all_pay", "bidders": 3, "values": DiscreteValues(support=[1, 2, 5])}, (1.5,)),
        ({"format": "second_price", "objective": "welfare", "per_bidder_reserves": True}, (0.2, 0.6)),
        ({"per_bidder_reserves": True, "bidders": 3}, (0.0, 0.3, 0.6)),
        ({"per_bidder_reserves": True, "risk_exponent": 0.5}, (0.2, 0.4)),
        ({"format": "gsp", "bidders": 3, "qualities": [1, 0.5, 0.5]}, (0.3, 0.5)),
        ({"format": "llg_nearest_bid"}, ()),
        ({"values": EmpiricalValues(EmpiricalIidValues)}, (0.3,)),
    ],
)
def test_equilibrium_passes_verification_and_simulation_matches_quadrature(settings, theta):
    assert_valid_equilibrium(settings, theta)


def assert_valid_equilibrium(settings, theta):
    domain = SealedBidAuction(**settings)
    samples = domain.simulate(theta, PROFILES, FRESH.take_slice(20_000))
    expected = getattr(domain.find_equilibria(theta).selected, domain.objective)
    assert samples.objective.mean() == pytest.approx(expected, abs=4 * samples.objective.std() / 20_000**0.5)
    for array, (low, high) in zip(
        samples[:2], (domain.spec.objective_range, domain.spec.utility_range), strict=True
    ):
        assert low <= array.min() <= array.max() <= high
    losses = domain.measure_utility_losses(theta, FRESH.take_slice(1024), 0.05)
    assert len(losses) == domain.bidder_count
    assert all(loss.is_within_tolerance for loss in losses)


def test_samples_do_not_depend_on_order_of_designs():
    first, second = (SealedBidAuction(per_bidder_reserves=True) for _ in range(2))
    first.find_equilibria((0.5, 0.6))
    samples = [domain.simulate((0.3, 0.5), PROFILES, FRESH.take_slice(100)) for domain in (first, second)]
    np.testing.assert_array_equal(samples[0].objective, samples[1].objective)


def test_unconverged_design_is_neither_recommended_nor_certified(monkeypatch):
    monkeypatch.setattr(solver, "REVENUE_TOLERANCE", 0.0)
    domain = SealedBidAuction(format="llg_nearest_bid")
    assert not domain.find_equilibria(()).converged
    assert np.all(
        domain.simulate((), PROFILES, RandomStream(0).take_slice(10)).objective
        == domain.spec.objective_range.low
    )
    with pytest.raises(EmdError, match="no equilibrium to measure"):
        domain.simulate((), PROFILES, FRESH.take_slice(10))


def test_bid_table_of_pure_bids():
    table = build_bid_table(SealedBidAuction().find_equilibria((0.5,)))
    assert list(table) == ["bidder", "value", "bid"]
    assert table["bidder"].unique().tolist() == [0, 1]
    above = table[table["value"] >= 0.5]
    np.testing.assert_allclose(above["bid"], above["value"] / 2 + 0.125 / above["value"], atol=0.001)
    assert table["bid"].drop(above.index).isna().all()


def test_bid_table_of_mixed_bids():
    table = build_bid_table(SealedBidAuction(values=DiscreteValues()).find_equilibria((0.0,)))
    groups = table.assign(mean=table["bid"] * table["probability"]).groupby(["bidder", "value"])
    np.testing.assert_allclose(groups["probability"].sum(), 1)
    np.testing.assert_allclose(groups["mean"].sum(), [1, 2 - np.log(2)] * 2, atol=0.001)


def test_bid_table_of_several_units():
    table = build_bid_table(SealedBidAuction(format="uniform_price", bidders=1).find_equilibria((0.5,)))
    first = table[(table["unit"] == 0) & (table["value"] >= 0.5)]
    assert list(table) == ["bidder", "unit", "value", "bid"]
    np.testing.assert_array_equal(first["bid"], first["value"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"format": "dutch"}, "domain.format must be one of"),
        ({"format": "custom"}, "requires domain.rule._target_"),
        ({"bidders": 101}, "domain.bidders must be from 1 to 100"),
        ({"risk_exponent": 0}, "risk_exponent must be above 0"),
        ({"format": "all_pay", "risk_exponent": 0.5}, "negative payoffs"),
        ({"format": "discriminatory", "risk_exponent": 0.5}, "several units"),
        ({"format": "uniform_price", "units": 4}, "domain.units must be 2 or 3"),
        ({"format": "uniform_price", "values": UniformValues(high=[1, 4])}, "one range per bidder"),
        ({"click_rates": [1]}, "domain.click_rates does not apply to domain.format=first_price"),
        ({"format": "gsp", "click_rates": [0.5, 1]}, "descending order"),
        ({"format": "gsp", "qualities": [1]}, "2 positive numbers"),
        ({"format": "llg_nearest_vcg", "values": UniformValues(high=3)}, "cannot be changed"),
        ({"rule": {"_target_": "math.pi"}}, "is not callable"),
        ({"values": EmpiricalValues(EmpiricalProfiles)}, "requires independent values"),
    ],
)
def test_invalid_settings_are_rejected(settings, message):
    with pytest.raises(InputError, match=message):
        SealedBidAuction(**settings)
