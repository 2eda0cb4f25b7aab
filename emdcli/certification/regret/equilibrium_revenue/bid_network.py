"""Simultaneous stochastic gradient ascent on neural bid functions, starting from truthful bids.

Each step samples a population of values, and ascends each bid's utility against opponents drawn from that
population. A network in place of a table of bids shares the gradients between similar values, and defines a
bid for held-out values.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from emdcli.certification.regret.equilibrium_revenue.game import (
    BayesianGame,
    BidProfiles,
    Solution,
    sample_rows,
)
from emdcli.certification.regret.gradient_ascent import AdamConfig, run_projected_ascent
from emdcli.runtime.context import ExecutionContext

OUTPUT_SCALE = 0.1
SEGMENT_COUNT = 16
VALUES_PER_BATCH = 8192
MIN_STEP_COUNT = 20
ADAM = AdamConfig(beta1=0.8, beta2=0.99, epsilon=1e-6)
"""With this epsilon, gradients at the level of float32 rounding do not move a truthful bid."""


def _encode_ramps(positions: Tensor) -> Tensor:
    """Return a basis of the piecewise-linear functions on `SEGMENT_COUNT` equal segments."""
    return (SEGMENT_COUNT * positions - torch.arange(SEGMENT_COUNT, device=positions.device)).clamp(
        0, 1
    ) - 0.5


def _encode_cubic(positions: Tensor) -> Tensor:
    """Return the Legendre polynomials of degrees 1 to 3, each divided by its degree."""
    x = 2 * positions - 1
    return torch.cat([x, (3 * x**2 - 1) / 4, (5 * x**3 - 3 * x) / 6], -1)


@dataclass(frozen=True, kw_only=True)
class AscentConfig:
    """The schedule of a solve. The convergence test compares the results of its last two stages."""

    encode_positions: Callable[[Tensor], Tensor]
    """Maps each value's position in its range, (..., 1) in [0, 1], to features (..., features)."""
    hidden_sizes: tuple[int, ...]
    step_count: int
    """Per stage, at the full budget."""
    opponent_count: int
    learning_rates: tuple[float, ...]
    """Each stage's initial rate, which decays linearly to 0."""
    smoothing_radii: tuple[float, ...] | None = None
    """Each stage's standard deviation of antithetic finite differences, as a fraction of the range. They are
    valid for discontinuous rules. None uses autograd."""
    budget_factor: int = 1
    """Multiplies the evaluation budget, since finite differences have a high variance."""


AUTOGRAD_ASCENT = AscentConfig(
    encode_positions=_encode_ramps,
    hidden_sizes=(32, 32),
    step_count=200,
    opponent_count=4,
    learning_rates=(8e-3, 4e-3),
)
SMOOTHED_ASCENT = AscentConfig(
    encode_positions=_encode_cubic,
    hidden_sizes=(),
    step_count=300,
    opponent_count=64,
    learning_rates=(0.05, 0.02, 0.005),
    smoothing_radii=(0.02, 0.004, 0.004),
    budget_factor=8,
)
"""Under a discontinuous rule, ascent amplifies oscillations in a bid function, so it has few parameters."""


class BidNetwork:
    """For each bidder, the value plus a perceptron and a linear function of each good's features.

    The parameters of all bidders are one flat tensor, which each method receives.
    """

    def __init__(self, game: BayesianGame, config: AscentConfig) -> None:
        self.game, self.low, self.widths = game, game.mechanism.low, game.widths
        self.encode_positions = config.encode_positions
        feature_count = len(self.encode_positions(torch.zeros(1)))
        bidder_count, good_count = self.low.shape
        sizes = itertools.pairwise([good_count * feature_count, *config.hidden_sizes, good_count])
        # The last row of each layer is its bias; the linear functions' slopes come last.
        self.shapes = [(bidder_count, input_count + 1, output_count) for input_count, output_count in sizes]
        self.shapes.append((bidder_count, good_count, feature_count))

    def create_parameters(self) -> Tensor:
        """Return initial parameters, whose bids are truthful."""
        generator = self.game.create_generator(0)
        tensors = [self.low.new_zeros(shape) for shape in self.shapes]
        for layer in tensors[:-2]:
            layer[:, :-1].normal_(std=math.sqrt(2 / layer.shape[1]), generator=generator)
        return torch.cat([tensor.flatten() for tensor in tensors])

    def compute_raw_bids(self, parameters: Tensor, values: Tensor) -> Tensor:
        """Return bids (profiles, bidders, goods) for `values` of that shape, before projection."""
        parts = parameters.split([math.prod(shape) for shape in self.shapes])
        *layers, slopes = (part.view(shape) for part, shape in zip(parts, self.shapes, strict=True))
        positions = ((values - self.low) / self.widths).nan_to_num(0.0, 0.0, 0.0).transpose(0, 1).contiguous()
        features = self.encode_positions(positions[..., None])
        activations = features.flatten(2)
        for index, layer in enumerate(layers):
            inputs = activations.relu() if index else activations
            activations = torch.baddbmm(layer[:, -1:], inputs, layer[:, :-1])
        offsets = activations + (features * slopes[:, None]).sum(-1)
        return values + OUTPUT_SCALE * self.widths * offsets.transpose(0, 1)

    def compute_bids(self, parameters: Tensor, values: Tensor) -> BidProfiles:
        """Return the bids of `values` (profiles, bidders, goods), within the range."""
        batches = values.split(max(1, VALUES_PER_BATCH // self.low.numel()))
        bids = torch.cat([self.compute_raw_bids(parameters, batch) for batch in batches])
        return BidProfiles.from_bids(self.game.project_bids(bids))


def solve_by_gradient_ascent(
    game: BayesianGame, context: ExecutionContext, *, config: AscentConfig
) -> Solution:
    """Train the bid functions in the stages of `config`, with a checkpoint after each."""
    network, bid_functions = BidNetwork(game, config), []
    parameters = network.create_parameters()
    for stage in range(len(config.learning_rates)):
        if (arrays := context.store.load_snapshot(f"stage_{stage}")) is None:
            parameters = _train_stage(network, parameters, config, stage, context)
            context.store.save_snapshot(f"stage_{stage}", {"parameters": parameters.cpu().numpy()})
        else:
            parameters = torch.from_numpy(arrays["parameters"]).to(game.device)
        bid_functions.append(partial(network.compute_bids, parameters))
    return Solution(bid_functions[-1], bid_functions[-2], game.evaluation_budget // 8, config.budget_factor)


@torch.no_grad()
def _train_stage(
    network: BidNetwork, start: Tensor, config: AscentConfig, stage: int, context: ExecutionContext
) -> Tensor:
    """Return the parameters after one stage. No step reads a tensor on the host."""
    game = network.game
    step_count = max(MIN_STEP_COUNT, round(config.step_count * game.budget_fraction ** (1 / 3)))
    evaluation_count = config.budget_factor * game.evaluation_budget / (2 * step_count)
    profile_count = max(32, round(evaluation_count / (game.bidder_count * config.opponent_count)))
    pool, generator = game.sample_training_values(), game.create_generator(1, stage)
    radius = config.smoothing_radii[stage] if config.smoothing_radii else None
    gradient_scale = 1 / (profile_count * game.mechanism.shape.width)

    def compute_gradient(parameters: Tensor) -> tuple[Tensor, Tensor]:
        values, leaf = sample_rows(pool, (profile_count,), generator), parameters.detach().requires_grad_()
        with torch.enable_grad():
            raw_bids = network.compute_raw_bids(leaf, values)
        bids = game.project_bids(raw_bids)
        opponents = sample_rows(bids, (profile_count, config.opponent_count), generator)
        gradients = _estimate_gradients(game, values, bids, opponents, radius, generator)
        # Outside the range, only a gradient that points inward can change the projected bid.
        gradients = gradient_scale * gradients * (gradients * (raw_bids - bids) <= 0)
        progress_bar.update()
        # Only the last iterate is used, so the objective is not needed.
        return leaf.new_zeros(()), torch.autograd.grad(raw_bids, leaf, gradients)[0]

    with context.create_progress_bar("equilibrium", step_count, "step") as progress_bar:
        return run_projected_ascent(
            compute_gradient,
            lambda parameters: parameters,
            start,
            step_count=step_count,
            get_step_size=lambda step: config.learning_rates[stage] * (1 - (step - 1) / step_count),
            adam=ADAM,
        ).points


def _estimate_gradients(
    game: BayesianGame,
    values: Tensor,
    bids: Tensor,
    opponents: Tensor,
    radius: float | None,
    generator: torch.Generator,
) -> Tensor:
    """Return each bidder's interim utility gradient (profiles, bidders, goods), at `bids`."""
    gradients = []
    for bidder in range(game.bidder_count):
        bidder_values, bidder_bids = values[:, bidder], bids[:, bidder]
        if radius is None:
            gradients.append(game.compute_utility_gradients(bidder, bidder_values, bidder_bids, opponents))
            continue
        noise = torch.randn(bidder_bids.shape, generator=generator, device=game.device)
        scale = radius * game.widths[bidder]
        upper, lower = (
            game.compute_interim_utilities(
                bidder, bidder_values, game.project_bids(bidder_bids + offset, bidder), opponents
            )
            for offset in (scale * noise, -scale * noise)
        )
        gradients.append(((upper - lower)[:, None] * noise / (2 * scale)).nan_to_num(0.0, 0.0, 0.0))
    return torch.stack(gradients, 1)
