"""`domain.objective` and `domain.welfare_weight`, in every search that trains a mechanism.

For one U[0, 1] bidder and one item, revenue + λ welfare is highest at the price 1 / (2 + λ).
"""

import numpy as np
import pytest

from emdcli.domains.multi_item import MultiItem
from emdcli.learning.lp.solver import LpMechanismSolver
from emdcli.learning.regret.regretnet import RegretNetSearch
from emdcli.learning.regret.regretnet_paper import AugmentedLagrangianTrainer
from emdcli.learning.truthful.menu import MenuSearch
from emdcli.learning.truthful.tariff import TariffSearch
from emdcli.runtime.errors import InputError
from emdcli.runtime.random_streams import RandomStream
from tests.auctions import sample_held_out_profiles, train_mechanism


def compute_sale_rate(search, **objective):
    setting = MultiItem(bidders=1, items=1, **objective)
    return train_mechanism(search, setting)[0](sample_held_out_profiles(setting, 20_000))[0].mean().item()


@pytest.mark.parametrize(
    "search",
    [
        RegretNetSearch(steps=250),
        MenuSearch(steps=150, restarts=1, entries=4),
        LpMechanismSolver(bins=60),
        TariffSearch(rounds=0, steps=20, tariff_count=1),
    ],
)
def test_welfare_weight_lowers_the_price_to_its_closed_form(search):
    assert compute_sale_rate(search, welfare_weight=3) == pytest.approx(0.8, abs=0.04)
    assert compute_sale_rate(search, objective="welfare") > 0.95


def test_augmented_lagrangian_follows_the_objective():
    search = AugmentedLagrangianTrainer(
        steps=60, profiles=128, hidden=[8], misreport_steps=1, learning_rate=0.05
    )
    assert compute_sale_rate(search, objective="welfare") > max(0.95, compute_sale_rate(search) + 0.1)


def test_reserve_game_simulates_the_weighted_objective():
    game = MultiItem(bidders=1, items=1, welfare_weight=2)
    samples = game.simulate((0.25,), np.zeros((1, 1), int), RandomStream(0).take_slice(100_000))
    assert samples.objective.mean() == pytest.approx(0.25 * 0.75 + 1 - 0.25**2, abs=0.01)
    assert game.spec.objective == "revenue + 2 × welfare" and game.spec.objective_range.high == 3


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"objective": "profit"}, "domain.objective must be one of"),
        ({"welfare_weight": -1}, "domain.welfare_weight must be at least 0"),
        ({"objective": "welfare", "welfare_weight": 1}, "no use with domain.objective=welfare"),
    ],
)
def test_invalid_objective_is_rejected(options, cause):
    with pytest.raises(InputError, match=cause):
        MultiItem(**options)
