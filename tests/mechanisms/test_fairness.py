import itertools

import numpy as np
import pytest
import torch

from emdcli.mechanisms.fairness import Fairness, compute_feature_distances


def build_uniform_fairness(categories, item_count, distance):
    return Fairness(categories, np.full((len(categories), item_count, item_count), distance).tolist())


def test_unfairness_sums_absolute_differences():
    swapped = torch.tensor([[[1.0, 0.0], [0.0, 1.0]]])
    single_category = build_uniform_fairness([[0, 1]], 2, 0.5)
    assert single_category.compute_unfairness(swapped).item() == single_category.max_unfairness == 1.5
    assert build_uniform_fairness([[0], [1]], 2, 0.5).compute_unfairness(swapped).item() == 1.0


def test_unfairness_is_the_sum_of_excesses_and_stays_within_its_bound():
    rng = np.random.default_rng(0)
    fairness = Fairness([[0, 2], [1]], (0.5 * rng.random((2, 4, 4))).tolist())
    allocations = rng.dirichlet([0.1] * 4, (200, 4))[:, :, :3].transpose(0, 2, 1)
    expected = [
        sum(
            max(0, sum(abs(z[i, j] - z[i, k]) for i in members) - distances[j][k])
            for members, distances in zip(fairness.categories, fairness.distances, strict=True)
            for j, k in itertools.combinations(range(4), 2)
        )
        for z in allocations
    ]
    np.testing.assert_allclose(fairness.compute_unfairness(torch.tensor(allocations)), expected)
    assert max(expected) <= fairness.max_unfairness


def test_feature_distances_range_from_the_floor_to_one():
    distances = compute_feature_distances(np.array([[0, 0], [0, 1], [1, 1]]), floor=0.2)
    assert distances[0] == pytest.approx([0.2, 0.6, 1.0])
