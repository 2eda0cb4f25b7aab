import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emdcli.mechanisms.truthful.myerson import (
    BinnedDistribution,
    MyersonAuction,
    compute_ironed_virtual_values,
    convolve_distributions,
)

distributions = st.dictionaries(st.integers(0, 12), st.integers(1, 9), min_size=1, max_size=4).map(
    lambda weights: BinnedDistribution.from_atoms(
        np.array(list(weights), float), np.array(list(weights.values()))
    )
)


def test_irregular_distribution_is_ironed():
    # Prices of 1, 2 and 10 earn 1, 1 and 4 here, so the two low values pool: (1 - 4) / 0.6.
    irregular = BinnedDistribution.from_atoms(np.array([1.0, 2, 10]), np.array([0.5, 0.1, 0.4]))
    assert compute_ironed_virtual_values(irregular) == pytest.approx([-5, -5, 10])


@given(distributions)
def test_single_bidder_revenue_equals_the_optimal_posted_price(bidder):
    best = max(price * bidder.probabilities[bidder.floors >= price].sum() for price in bidder.floors)
    assert MyersonAuction([bidder]).compute_expected_revenue() == pytest.approx(best)


@given(st.lists(distributions, min_size=1, max_size=3))
def test_payments_are_thresholds_that_add_up_to_the_virtual_surplus(bidders):
    auction = MyersonAuction(bidders)
    bids = np.array(list(itertools.product(*(bidder.floors for bidder in bidders))))
    probabilities = np.prod(list(itertools.product(*(bidder.probabilities for bidder in bidders))), axis=1)
    payments = auction.compute_payments(bids)
    assert probabilities @ payments.sum(1) == pytest.approx(auction.compute_expected_revenue())
    assert (payments <= bids).all() and ((payments > 0).sum(1) <= 1).all()
    winners = payments > 0
    assert np.array_equal(auction.compute_payments(np.where(winners, 99, bids)), payments)
    assert np.array_equal(auction.compute_payments(np.where(winners, payments, bids)), payments)
    assert not auction.compute_payments(np.where(winners, payments - 0.5, bids))[winners].any()


def test_convolution_of_discrete_values_is_exact():
    bernoulli = BinnedDistribution.from_atoms(np.array([0.1, 0.2]))
    assert convolve_distributions([bernoulli] * 3).probabilities * 8 == pytest.approx([1, 3, 3, 1])
