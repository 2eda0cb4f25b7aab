"""Learning exactly truthful auctions: affine maximisers (Curry, Sandholm and Dickerson 2023) and menus."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from emdcli.learning.optimizers import Adam
from emdcli.learning.results import TrainingResult
from emdcli.learning.training_loop import TrainingLoop, TrainingStep, seed_torch
from emdcli.learning.truthful.ama_restarts import AmaRestartEnsemble
from emdcli.mechanisms.auction_setting import AuctionSetting
from emdcli.mechanisms.base import Mechanism
from emdcli.mechanisms.objective import Objective
from emdcli.mechanisms.truthful.ama import AffineMaximiser
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.devices import choose_device
from emdcli.runtime.errors import require_at_least, require_choice, require_input, require_positive
from emdcli.runtime.random_streams import RandomStream

VARIANTS = ("lottery", "deterministic", "symmetric", "vvca")
BATCH_SIZE = 512
TEMPERATURES = (0.015, 0.002)
"""The initial and final softmax temperatures, as fractions of the value range."""
REINITIALIZATION_PROGRESS = np.linspace(0.05, 0.6, 12)
SELECTION_BID_COUNT = 2**19
DUPLICATE_TOLERANCE = 0.02
"""Lotteries whose probabilities all differ by less than this are merged in the final menu."""


@dataclass(kw_only=True)
class AmaSearch:
    """`search=ama`: gradient ascent on a softmax relaxation. `conf/search/ama.yaml` describes the fields."""

    pipeline_id: ClassVar[str] = "auction"

    variant: str = "lottery"
    entries: int | None = None
    restarts: int = 2
    steps: int = 4000
    learning_rate: float = 0.01

    def __post_init__(self) -> None:
        require_choice("search.variant", self.variant, VARIANTS)
        if self.entries is not None:
            require_at_least("search.entries", self.entries, 2)
            require_input(
                self.variant == "lottery", f"search.entries has no use with search.variant={self.variant}"
            )
        require_at_least("search.restarts", self.restarts, 1)
        require_at_least("search.steps", self.steps, 1)
        require_positive("search.learning_rate", self.learning_rate)

    def build_mechanism(self, setting: AuctionSetting, context: ExecutionContext) -> Mechanism:
        """Return the first restart's initial auction, or raise InputError if the menu is too large."""
        choose_device(context.device)
        mechanism = AffineMaximiser(setting.shape, 1)
        mechanism.set_menu(
            *(tensor[0] for tensor in self._build_ensemble(setting, context).compute_parameters())
        )
        return mechanism

    def fit_mechanism(
        self, mechanism: Mechanism, setting: AuctionSetting, context: ExecutionContext
    ) -> TrainingResult:
        """Train all restarts, copy the best into `mechanism`, and return the `curve` and `menu` tables."""
        assert isinstance(mechanism, AffineMaximiser)
        ensemble, width = self._build_ensemble(setting, context), setting.shape.width
        reinitialization_steps = {
            int(fraction * self.steps) for fraction in REINITIALIZATION_PROGRESS if ensemble.has_lotteries
        }
        # The scores of larger bundles are more spread out, so fewer profiles lie near a tie.
        score_scale = width * max(1.0, setting.shape.k / 2) ** 0.5
        smoothed_objectives = torch.zeros(self.restarts, device=choose_device(context.device))
        objective = setting.objective_weights.normalise_weights()

        def compute_loss(step: TrainingStep) -> tuple[Tensor, dict[str, Tensor | float]]:
            if step.number in reinitialization_steps:
                ensemble.reinitialize_unused_entries(
                    _sample_profiles(setting, step.rng, 4 * BATCH_SIZE).to(step.device), step.rng
                )
            initial, final = TEMPERATURES
            temperature = score_scale * initial * (final / initial) ** step.progress
            profiles = step.convert_array(setting.sample_training_profiles(step.rng, BATCH_SIZE))
            means = ensemble.compute_objectives(profiles, temperature, objective)
            revenue = means.exact_revenue.take(smoothed_objectives.argmax())
            smoothed_objectives.lerp_(means.exact, 0.02)
            return -means.soft.mean() / width, {"revenue": revenue, "regret": 0.0}

        loop = TrainingLoop(step_count=self.steps, learning_rate=self.learning_rate, optimizer_class=Adam)
        curve = loop.minimise_loss(compute_loss, ensemble, context, {"recent": smoothed_objectives})
        rng = RandomStream(context.seed).create_substream(2).take_slice(1).create_rng()
        _select_best_restart(
            mechanism,
            ensemble,
            _sample_profiles(setting, rng, SELECTION_BID_COUNT // setting.shape.low.size),
            objective,
        )
        return TrainingResult(tables={"curve": curve, "menu": _build_menu_table(mechanism)})

    def _build_ensemble(self, setting: AuctionSetting, context: ExecutionContext) -> AmaRestartEnsemble:
        shape = setting.shape
        sample = setting.sample_training_profiles(
            RandomStream(context.seed).create_substream(1).take_slice(1).create_rng(), 2048
        )
        entry_count = self.entries or int(
            np.clip(2 * (shape.bidder_count + 1) ** min(shape.item_count, 8), 32, 256)
        )
        with seed_torch(context.seed):
            return AmaRestartEnsemble(shape, np.median(sample, 0), self.variant, entry_count, self.restarts)


def _sample_profiles(setting: AuctionSetting, rng: np.random.Generator, count: int) -> Tensor:
    return torch.tensor(setting.sample_training_profiles(rng, count), dtype=torch.float32)


@torch.no_grad()
def _select_best_restart(
    mechanism: AffineMaximiser, ensemble: AmaRestartEnsemble, profiles: Tensor, objective: Objective
) -> None:
    """Copy the restart with the highest objective on `profiles`, without unused or duplicate lotteries."""
    totals = torch.stack(
        [
            len(batch) * ensemble.compute_objectives(batch, 1.0, objective).exact
            for batch in profiles.split(BATCH_SIZE)
        ]
    )
    menu, boosts, log_weights = (tensor[totals.sum(0).argmax()] for tensor in ensemble.compute_parameters())
    mechanism.set_menu(menu, boosts, log_weights)
    if ensemble.has_lotteries:
        batches = profiles.split(mechanism.batch_size)
        winners = torch.cat(
            [scores.argmax(-1).ravel() for batch in batches for scores in mechanism.compute_scores(batch)]
        )
        entries, win_counts = winners.unique(return_counts=True)
        selected: list[int] = []
        for entry in entries[win_counts.argsort(descending=True, stable=True)].tolist():
            if not ((menu[selected] - menu[entry]).abs() < DUPLICATE_TOLERANCE).flatten(1).all(1).any():
                selected.append(entry)
        mechanism.set_menu(menu[selected], boosts[selected], log_weights)


def _build_menu_table(mechanism: AffineMaximiser) -> pd.DataFrame:
    menu, boosts = mechanism.menu.numpy(), mechanism.boosts.numpy()
    table = pd.DataFrame({f"z_{i}_{good}": menu[:, i, good] for i, good in np.ndindex(menu.shape[1:])})
    if mechanism.shape.bidder_count == 1:
        return table.assign(price=boosts.max() - boosts).sort_values("price")
    weights = {f"weight_{i}": weight for i, weight in enumerate(mechanism.log_weights.exp().tolist())}
    return table.assign(boost=boosts - boosts.max(), **weights).sort_values("boost", ascending=False)
