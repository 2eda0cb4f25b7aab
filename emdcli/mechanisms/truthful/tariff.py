"""The mechanism that `search=tariff` returns: exactly truthful, for any number of additive bidders."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import nn

from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.truthful.deterministic import DeterministicAuction, Outcomes
from emdcli.mechanisms.truthful.tariff_fallback import MyersonRule
from emdcli.mechanisms.truthful.tariff_rule import TariffRule
from emdcli.mechanisms.truthful.tariff_tables import build_tariff_table, build_virtual_value_table
from emdcli.runtime.arrays import Floats
from emdcli.runtime.errors import require_choice, require_input

type Rule = TariffRule | MyersonRule

RULE_TYPES: dict[str, type[Rule]] = {
    "tariff": TariffRule,
    "vcg": TariffRule,
    "itemwise_myerson": MyersonRule,
    "bundled_myerson": MyersonRule,
}


def create_vcg_rule(bidder_count: int) -> TariffRule:
    """One regime with no reserves: a second-price auction of each item."""
    return TariffRule(np.zeros((1, bidder_count, 1)), np.zeros(1), np.ones(bidder_count))


class TariffAuction(DeterministicAuction):
    """Runs a `TariffRule`, or the baseline that replaced it. Bids above the range are not clamped.

    Args:
        shape: A setting with additive bidders.
        rule_name: A key of `RULE_TYPES`.
        arrays: The `ARRAY_NAMES` of that rule type, which are also the module's weights. None gives VCG.

    Raises:
        InputError: The bidders are not additive, or `arrays` do not fit `shape`.
    """

    architecture = "tariff"
    rule: Rule

    def __init__(
        self, shape: AuctionShape, rule_name: str = "vcg", arrays: Mapping[str, NDArray[Any]] | None = None
    ) -> None:
        require_input(
            shape.demand == "additive",
            f"a tariff auction needs domain.demand=additive; for {shape.demand} use search=truthful",
        )
        super().__init__(shape)
        if arrays is None:
            self.set_rule("vcg", create_vcg_rule(shape.bidder_count))
        else:
            self.set_rule(rule_name, _create_rule(rule_name, arrays))
        self.register_load_state_dict_post_hook(_reload_rule)

    @classmethod
    def infer_options(cls, arrays: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
        return {"arrays": arrays}

    @property
    def rule_name(self) -> str:
        return str(self.options["rule_name"])

    def set_rule(self, rule_name: str, rule: Rule) -> None:
        """Replace the rule and the weights that are saved. Raises `InputError` if it does not fit."""
        rule.require_valid(self.shape.bidder_count, self.shape.item_count)
        for name in self.state_dict():
            delattr(self, name)
        for name, array in rule.to_arrays().items():
            self.register_parameter(name, nn.Parameter(torch.tensor(array), requires_grad=False))
        self.rule, self.options["rule_name"] = rule, rule_name

    def compute_array_outcomes(self, bids: Floats) -> Outcomes:
        return self.rule.compute_outcomes(bids, self.shape.low)

    def build_rule_tables(self) -> dict[str, pd.DataFrame]:
        """`tariffs` for a tariff rule or VCG, or `virtual_values` for a Myerson rule."""
        if isinstance(self.rule, TariffRule):
            return {"tariffs": build_tariff_table(self.rule, self.shape.low)}
        return {"virtual_values": build_virtual_value_table(self.rule)}


def _create_rule(rule_name: str, arrays: Mapping[str, NDArray[Any]]) -> Rule:
    require_choice("rule_name", rule_name, RULE_TYPES)
    names = RULE_TYPES[rule_name].ARRAY_NAMES
    require_input(
        set(arrays) == set(names), f"a {rule_name} rule has the arrays {names}; got {sorted(arrays)}"
    )
    return RULE_TYPES[rule_name].from_arrays(arrays)


def _reload_rule(mechanism: TariffAuction, incompatible_keys: object) -> None:
    arrays = {name: tensor.numpy(force=True) for name, tensor in mechanism.state_dict().items()}
    mechanism.set_rule(mechanism.rule_name, _create_rule(mechanism.rule_name, arrays))
