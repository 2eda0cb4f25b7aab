import pytest
import torch

from emdcli.certification.regret.gradient import GradientAscentAudit, find_gradient_misreports
from emdcli.certification.regret.misreports import estimate_regrets, find_best_misreports
from emdcli.domains.multi_item import MultiItem
from emdcli.learning.training_loop import seed_torch
from emdcli.mechanisms.base import Mechanism, compute_utilities
from emdcli.mechanisms.certifiable import CertifiableNetwork
from emdcli.mechanisms.neural.regretnet import RegretNet
from emdcli.runtime.errors import InputError
from emdcli.values.uniform import UniformValues


class FirstPriceMechanism(Mechanism):
    """Has no gradient. The best bid equals the highest opponent's bid, where that is below the value."""

    def compute_outcome(self, bids):
        bids = bids.detach()
        wins = (bids == bids.amax(1, keepdim=True)).float()
        return wins, (wins * bids).sum(2)


class ProportionalMechanism(Mechanism):
    """Gives the share b/t of each item for the price b²/t, so the best bid is v/2 and gains v²/4t."""

    def compute_outcome(self, bids):
        shares = bids / self.high.sum(0)
        return shares, (shares * bids).sum(2)


def sample_profiles(mechanism, profile_count):
    fractions = torch.rand(profile_count, *mechanism.low.shape, generator=torch.Generator().manual_seed(0))
    return mechanism.low + fractions * (mechanism.high - mechanism.low)


@pytest.mark.parametrize(("bidders", "items", "max_value"), [(1, 1, 1), (1, 6, 1), (2, 2, 500), (3, 10, 1)])
def test_smooth_mechanism_regret_matches_closed_form(bidders, items, max_value):
    mechanism = ProportionalMechanism(
        MultiItem(bidders=bidders, items=items, values=UniformValues(high=max_value)).shape
    )
    profiles = sample_profiles(mechanism, 12)
    expected = profiles.square().sum(2) / (4 * bidders * max_value)
    torch.testing.assert_close(estimate_regrets(mechanism, profiles), expected, rtol=0, atol=1e-4 * max_value)
    ascent = find_gradient_misreports(mechanism, profiles, 0, step_count=100, rate=0.2).regret_lower_bound
    torch.testing.assert_close(ascent, expected[:, 0], rtol=0, atol=1e-4 * max_value)


@pytest.mark.parametrize("items", [2, 10])
def test_search_needs_no_gradient_but_ascent_does(items):
    setting = MultiItem(items=items)
    mechanism = FirstPriceMechanism(setting.shape)
    profiles = sample_profiles(mechanism, 50)
    expected = (profiles[:, 0] - profiles[:, 1]).relu().sum(1)
    lower_bounds = find_best_misreports(mechanism, profiles, 0).regret_lower_bound
    assert (lower_bounds <= expected + 1e-6).all() and lower_bounds.sum() > 0.98 * expected.sum()
    with pytest.raises(InputError, match="use certifier=audit"):
        GradientAscentAudit().check_mechanism(mechanism, setting)


@pytest.mark.parametrize(("bidders", "items"), [(1, 2), (2, 3), (2, 5)])
def test_misreports_are_in_range_and_attain_lower_bound(bidders, items):
    torch.manual_seed(items)
    shape = MultiItem(bidders=bidders, items=items, values=UniformValues(low=1, high=3)).shape
    mechanism = CertifiableNetwork(shape, "fraction", [16])
    profiles = sample_profiles(mechanism, 20)
    lower_bounds, bids = find_best_misreports(mechanism, profiles, bidders - 1)
    misreported_profiles = torch.cat([profiles[:, :-1], bids[:, None]], 1)
    gains = compute_utilities(profiles, *mechanism(misreported_profiles)) - compute_utilities(
        profiles, *mechanism(profiles)
    )
    assert lower_bounds.mean() > 0 and bids.min() >= 1 and bids.max() <= 3
    torch.testing.assert_close(gains[:, -1], lower_bounds, rtol=0, atol=2e-6)


def test_one_bidder_per_profile_matches_separate_searches():
    values = UniformValues(low=[[0.0], [1.0]], high=[[1.0], [4.0]])
    with seed_torch(0):
        mechanism = RegretNet(MultiItem(items=4, values=values).shape, hidden=[8])
        profiles = torch.lerp(mechanism.low, mechanism.high, torch.rand(6, 2, 4))
    bidders = torch.tensor([0, 1, 1, 0, 1, 0])
    lower_bounds = find_best_misreports(mechanism, profiles, bidders).regret_lower_bound
    assert lower_bounds.min() > 0
    torch.testing.assert_close(lower_bounds, estimate_regrets(mechanism, profiles)[range(6), bidders])
