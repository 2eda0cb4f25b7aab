import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from emdcli.domains.multi_item import MultiItem
from emdcli.mechanisms.feasibility import enumerate_assignments, require_feasible
from emdcli.runtime.errors import EmdError, InputError
from tests.auctions import compute_max_violation

ASSIGNMENT_COUNTS = [
    ({"items": 2}, 9),
    ({"items": 3, "demand": "unit"}, 13),
    ({"items": 3, "demand": "at_most", "k": 2}, 25),
    ({"items": 3, "demand": "exactly"}, 6),
    ({"items": 2, "demand": "combinatorial"}, 9),
    ({"items": 3, "demand": "combinatorial"}, 27),
    ({"bidders": 1, "items": 30, "demand": "unit"}, 31),
]


@pytest.mark.parametrize(("domain", "count"), ASSIGNMENT_COUNTS)
def test_each_assignment_is_enumerated_once(domain, count):
    assignments = enumerate_assignments(MultiItem(**domain).shape)
    assert len(assignments) == len(np.unique(assignments, axis=0)) == count


@given(st.sampled_from(ASSIGNMENT_COUNTS), st.integers(0, 99))
def test_every_lottery_over_assignments_is_feasible(case, seed):
    shape = MultiItem(**case[0]).shape
    lotteries = np.random.default_rng(seed).dirichlet(np.full(case[1], 0.2), 8)
    assert (
        compute_max_violation(shape, torch.tensor(np.tensordot(lotteries, enumerate_assignments(shape), 1)))
        < 1e-9
    )


@pytest.mark.parametrize(
    ("domain", "allocation", "fault"),
    [
        ({}, [[0.6, 0], [0.6, 0]], "oversells an item, by 0.2"),
        ({}, [[-0.1, 0], [0, 0]], "negative"),
        ({}, [[np.nan, 0], [0, 0]], "NaN"),
        ({"demand": "unit"}, [[0.6, 0.6], [0, 0]], "more items than 1"),
        ({"demand": "exactly"}, [[1, 0], [0, 0.9]], "fewer items than 1"),
        ({"demand": "combinatorial"}, [[0.6, 0, 0], [0, 0, 0.6]], "oversells"),
        ({"demand": "combinatorial"}, [[0.6, 0.6, 0], [0, 0, 0]], "more than one bundle"),
        ({"demand": "combinatorial"}, [[0.5, 0.5, 0], [0, 0, 0.5]], "no lottery"),
        # Three pairs of three items are mutually exclusive, though no item is oversold.
        ({"demand": "combinatorial", "bidders": 3, "items": 3}, np.eye(7)[[2, 4, 5]] / 2, "no lottery"),
    ],
)
def test_error_names_the_violated_constraint(domain, allocation, fault):
    shape = MultiItem(**domain).shape
    with pytest.raises(EmdError, match=fault):
        require_feasible(shape, torch.tensor(allocation)[None], torch.zeros(1, shape.bidder_count))


def test_too_many_assignments_are_rejected():
    with pytest.raises(InputError, match="more than 4,096 ways"):
        enumerate_assignments(MultiItem(bidders=5, items=100).shape)
