"""Automated mechanism design (Conitzer and Sandholm 2002): the optimal auction for finitely many types."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from emdcli.learning.lp.formulation import MechanismDesignLp, TypeSpace
from emdcli.learning.results import TrainingResult
from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.mechanisms.base import Mechanism
from emdcli.mechanisms.truthful.lookup import LookupMechanism
from emdcli.runtime.arrays import Floats
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import require_at_least, require_choice, require_input
from emdcli.runtime.random_streams import RandomStream

MAX_PROFILES = 100_000
BINNING_SAMPLE_COUNT = 400_000


@dataclass(kw_only=True)
class LpMechanismSolver:
    """`search=lp`. Continuous values are discretized into `bins` equiprobable bins."""

    pipeline_id: ClassVar[str] = "auction"

    bins: int = 5
    rounding: str = "down"

    def __post_init__(self) -> None:
        require_at_least("search.bins", self.bins, 2)
        require_choice("search.rounding", self.rounding, ("down", "middle"))

    def build_mechanism(self, setting: AuctionSetting, context: ExecutionContext) -> Mechanism:
        """Return an empty lookup table, or raise InputError if the program is too large."""
        support, shape = _get_finite_support(setting), setting.shape
        bin_count = self.bins if support is None else support.shape[-1]
        require_input(
            bin_count**shape.low.size <= MAX_PROFILES,
            f"the linear program would have {bin_count}^{shape.low.size} profiles of types; the limit is "
            f"{MAX_PROFILES:,}: use fewer bins (search.bins), items or bidders, or search=regretnet",
        )
        mechanism = LookupMechanism(
            shape, bin_count, rounds_down=support is not None or self.rounding == "down"
        )
        self._build_program(mechanism, setting, context)
        return mechanism

    def fit_mechanism(
        self, mechanism: Mechanism, setting: AuctionSetting, context: ExecutionContext
    ) -> TrainingResult:
        """Fill `mechanism` with the optimal solution, and return the program's value."""
        assert isinstance(mechanism, LookupMechanism)
        program = self._build_program(mechanism, setting, context)
        allocations, payments = program.solve_program(context)
        mechanism.allocations.copy_(torch.from_numpy(allocations))
        mechanism.payments.copy_(torch.from_numpy(payments))
        welfare = program.unit * (program.values.reshape(allocations.shape) * allocations).sum((1, 2))
        objective = setting.objective_weights
        value = float(program.types.probabilities @ objective.combine_terms(payments.sum(1), welfare))
        comparison = f"has more {objective.name}" if objective.welfare_weight else "earns more"
        if _get_finite_support(setting) is None:
            guarantee = (
                f"The linear program's value, {value:.6g}, is the optimum for values rounded to {self.bins} "
                "bins. Revenue, regret and IR violation are measured on the unrounded values."
            )
        else:
            guarantee = (
                f"No strategyproof, IR auction {comparison} than the linear program's value, {value:.6g}, "
                "which this one attains (to the solver's tolerance of 1e-7)."
            )
        return TrainingResult(program_value=value, guarantees=[guarantee])

    def _build_program(
        self, mechanism: LookupMechanism, setting: AuctionSetting, context: ExecutionContext
    ) -> MechanismDesignLp:
        """Set the bin edges of `mechanism`, and formulate the program on those bins."""
        values, support = setting.item_values, _get_finite_support(setting)
        if support is None:
            points, probabilities = self._discretize_values(mechanism, setting, context)
        else:
            points, probabilities = support[0], np.ones(1)
            for marginal in support[1].reshape(values.low.size, -1):
                probabilities = np.outer(probabilities, marginal).ravel()
            mechanism.edges.copy_(torch.from_numpy(points[..., 1:]))
        has_symmetric_items = values.symmetric_items and not setting.shape.demand_type.has_bundles
        return MechanismDesignLp(
            setting.shape,
            TypeSpace(points, probabilities, values.symmetric_bidders, has_symmetric_items),
            setting.objective_weights,
        )

    def _discretize_values(
        self, mechanism: LookupMechanism, setting: AuctionSetting, context: ExecutionContext
    ) -> tuple[Floats, Floats]:
        """Return the representative value of each bin, and the probability of each profile of bins."""
        shape, values = setting.shape, setting.item_values
        levels = np.arange(1, 2 * self.bins) / (2 * self.bins)
        sample = None
        if values.continuous and values.independent and not shape.demand_type.has_bundles:
            quantiles = values.compute_quantiles(levels[:, None, None] * np.ones_like(shape.low))
        else:
            sample = setting.sample_training_profiles(
                RandomStream(context.seed).take_slice(1).create_rng(), BINNING_SAMPLE_COUNT
            )
            has_symmetric_items = values.symmetric_items and not shape.demand_type.has_bundles
            pooled_axes = (0,) + (1,) * values.symmetric_bidders + (2,) * has_symmetric_items
            quantiles = np.quantile(sample, levels, pooled_axes, method="lower", keepdims=True)[:, 0]
        quantiles = np.dstack([shape.low, *(quantiles * np.ones_like(shape.low))])
        mechanism.edges.copy_(torch.from_numpy(quantiles[..., 2::2]))
        counts = np.ones(len(mechanism.payments))
        if sample is not None:
            find_row_indices = mechanism.find_row_indices(torch.tensor(sample, dtype=torch.float32))
            counts = np.bincount(find_row_indices, minlength=len(counts)).astype(np.float64)
        return quantiles[..., 0::2] if self.rounding == "down" else quantiles[
            ..., 1::2
        ], counts / counts.sum()


def _get_finite_support(setting: AuctionSetting) -> Floats | None:
    """Return (2, bidders, items, atoms): the atoms and their probabilities.

    None unless the goods are items whose values are independent and have equally many atoms.
    """
    values = setting.item_values
    atoms = [
        distribution for index in np.ndindex(values.low.shape) if (distribution := values.get_atoms(*index))
    ]
    is_finite = len(atoms) == values.low.size and len({len(support) for support, _ in atoms}) == 1
    if is_finite and values.independent and not setting.shape.demand_type.has_bundles:
        return np.stack(atoms, 1).reshape(2, *values.low.shape, -1)
    return None
