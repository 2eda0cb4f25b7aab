import numpy as np
import pytest
import torch

from emdcli.domains.multi_item import MultiItem
from emdcli.learning.training_loop import seed_torch
from emdcli.mechanisms.deviations import DeviationEvaluator
from emdcli.mechanisms.neural.compiled_deviations import CompiledDeviationEvaluator
from emdcli.mechanisms.neural.regretnet import RegretNet
from emdcli.values.uniform import UniformValues


def sample_deviations(mechanism, group_count, candidate_count):
    """Return profiles, bidders, bids and values. Every third bid is at a corner of its range."""
    profiles = torch.lerp(mechanism.low, mechanism.high, torch.rand(group_count, *mechanism.low.shape))
    bidders = torch.randint(mechanism.shape.bidder_count, (group_count,))
    fractions = torch.rand(2, group_count, candidate_count, mechanism.shape.good_count)
    fractions[0, :, ::3].round_()
    return (
        profiles,
        bidders,
        *torch.lerp(mechanism.low[bidders, None], mechanism.high[bidders, None], fractions),
    )


def test_evaluator_matches_one_forward_pass_per_bid():
    with seed_torch(0):
        mechanism = RegretNet(MultiItem(bidders=3, items=2, demand="unit").shape, hidden=[6])
        profiles, bidders, bids, values = sample_deviations(mechanism, 5, 2)
    evaluator = DeviationEvaluator(mechanism.compute_outcome, batch_size=4)
    outcomes, gradient = evaluator.compute_gradient(profiles, bidders, bids, values)
    for group, candidate in np.ndindex(5, 2):
        bidder, profile = bidders[group], profiles[group].clone()
        profile[bidder] = bids[group, candidate]
        allocation, payment = (
            output[0, bidder] for output in mechanism.compute_outcome(profile.requires_grad_()[None])
        )
        (values[group, candidate] @ allocation - payment).backward()
        torch.testing.assert_close(outcomes[group, candidate], torch.cat([allocation, payment[None]]))
        torch.testing.assert_close(gradient[group, candidate], profile.grad[bidder])


@pytest.mark.parametrize("sharing", ["none", "bidders", "bidders_and_items"])
@pytest.mark.parametrize(("bidder_count", "item_count"), [(1, 1), (1, 5), (2, 2), (3, 1), (5, 10)])
@pytest.mark.parametrize(("hidden", "weight_scale"), [([1], 1), ([7, 18, 5], 3), ([8, 8], 12)])
def test_compiled_evaluator_matches_float64_autograd(sharing, bidder_count, item_count, hidden, weight_scale):
    """A `weight_scale` of 12 saturates the activations, the softmax and the price's clamp."""
    low, width = np.random.default_rng(0).uniform(1, 3, (2, bidder_count, item_count))
    distribution = UniformValues(low=low.tolist(), high=(low + width).tolist())
    shape = MultiItem(bidders=bidder_count, items=item_count, values=distribution).shape
    with seed_torch(0):
        mechanism = RegretNet(shape, hidden=hidden, sharing=sharing).requires_grad_(False)
        profiles, bidders, bids, values = sample_deviations(mechanism, 7, 5)
    for parameter in mechanism.parameters():
        parameter *= weight_scale
    evaluator = mechanism.create_deviation_evaluator()
    assert isinstance(evaluator, CompiledDeviationEvaluator)
    results = evaluator.compute_gradient(profiles, bidders, bids, values)
    assert torch.equal(evaluator.compute_outcomes(profiles, bidders, bids), results[0])
    reference = mechanism.double().create_deviation_evaluator()
    assert type(reference) is DeviationEvaluator
    expected_results = reference.compute_gradient(profiles.double(), bidders, bids.double(), values.double())
    for result, expected in zip(results, expected_results, strict=True):
        tolerance = 1e-5 * weight_scale**2 * max(1, float(expected.abs().max()))
        torch.testing.assert_close(result.double(), expected, rtol=0, atol=tolerance)


def test_compiled_evaluator_propagates_nan_weights():
    mechanism = RegretNet(MultiItem().shape, hidden=[4]).requires_grad_(False)
    mechanism.body.layers[0].weight[0, 0] = torch.nan
    outcomes = mechanism.create_deviation_evaluator().compute_outcomes(
        *sample_deviations(mechanism, 2, 2)[:3]
    )
    assert outcomes.isnan().all()
