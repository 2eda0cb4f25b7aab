"""`certifier=bnb`: lower and upper bounds on each regret, by branch and bound over the bid."""

import functools
import threading
from dataclasses import dataclass

import numpy as np

from emdcli.certification.regret.prover import RegretProver, RegretSolver
from emdcli.mechanisms.base import Mechanism
from emdcli.runtime.arrays import Floats
from emdcli.runtime.errors import require_at_least
from emdcli.verification.graph import build_gain_graph
lazy from emdcli.verification.maximiser import GraphMaximiser

MAX_BOXES = 4_000_000
"""The limit per profile and bidder, since all pending boxes are held in memory."""


@dataclass(kw_only=True)
class BranchAndBoundCertifier(RegretProver):
    """Proves regret bounds with at most `boxes` boxes per profile and bidder."""

    boxes: int = 2_000_000

    def __post_init__(self) -> None:
        super().__post_init__()
        require_at_least("certifier.boxes", self.boxes, 1)

    def get_batch_size(self, mechanism: Mechanism) -> int:
        return 32 if mechanism.shape.good_count <= 2 else 1

    def create_solver(self, mechanism: Mechanism, gap: float) -> RegretSolver:
        graphs = [build_gain_graph(mechanism, bidder) for bidder in range(mechanism.shape.bidder_count)]
        low, high = mechanism.low.double().numpy(), mechanism.high.double().numpy()
        max_box_count = min(self.boxes, MAX_BOXES)

        @functools.cache
        def get_maximiser(bidder: int, thread_id: int) -> GraphMaximiser:
            return GraphMaximiser(graphs[bidder], low[bidder], high[bidder])

        def solve_profile(profile: Floats, bidder: int) -> tuple[Floats, float]:
            bounds = get_maximiser(bidder, threading.get_ident()).compute_bounds(
                profile.ravel(), gap, max_box_count, self.seconds
            )
            return np.where(bounds.lower_bound > 0, bounds.point, profile[bidder]), bounds.upper_bound

        return solve_profile
