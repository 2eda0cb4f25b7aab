"""`certifier=milp`: the mixed-integer program of Curry et al. (2020), in PuLP on HiGHS."""

import time
from dataclasses import dataclass

import numpy as np
import torch

from emdcli.certification.regret.prover import RegretProver, RegretSolver
from emdcli.mechanisms.base import Mechanism, compute_utilities
from emdcli.runtime.arrays import Floats
from emdcli.runtime.errors import require_input
from emdcli.verification.builder import OpType, create_constant_forms
from emdcli.verification.graph import ComputationGraph
from emdcli.verification.milp_encoding import MilpEncoding
from emdcli.verification.tracing import trace_mechanism


@dataclass(kw_only=True)
class MilpCertifier(RegretProver):
    """Proves regret bounds for piecewise-linear networks, with one MILP per profile and bidder."""

    default_sample_count = 20

    def check_graph(self, graph: ComputationGraph) -> None:
        require_input(
            graph.units["op_type"].max() <= OpType.PRODUCT,
            "certifier=milp needs a piecewise-linear network such as search=certifiable's; use certifier=bnb",
        )

    def get_batch_size(self, mechanism: Mechanism) -> int:
        return 1

    def create_solver(self, mechanism: Mechanism, gap: float) -> RegretSolver:
        # The solver's tolerances are absolute, so it works in units of the highest bid.
        scale = float(mechanism.high.max())
        low, high = mechanism.low.double().numpy() / scale, mechanism.high.double().numpy() / scale
        product_count = mechanism.shape.good_count + 1

        def solve_profile(profile: Floats, bidder: int) -> tuple[Floats, float]:
            deadline = time.monotonic() + self.seconds
            encoding = MilpEncoding(accuracy=gap / scale / 2 / product_count)
            bids = create_constant_forms(profile)
            bids[bidder] = [
                scale * encoding.add_variable(*bounds)
                for bounds in zip(low[bidder], high[bidder], strict=True)
            ]
            allocation, payment = trace_mechanism(encoding, mechanism, bids, bidder)
            utility = (profile[bidder] @ allocation - payment) / scale
            seconds = max(deadline - time.monotonic(), 0)
            misreport, utility_bound = encoding.maximise_objective(
                utility, bids[bidder], gap / scale / 3, seconds
            )
            truthful_bids = torch.tensor(profile[None], dtype=torch.float32)
            truthful_utility = compute_utilities(truthful_bids, *mechanism.compute_outcome(truthful_bids))[
                0, bidder
            ].item()
            regret_bound = float(np.maximum(scale * utility_bound - truthful_utility, 0))
            return profile[bidder] if misreport is None else misreport, regret_bound

        return solve_profile
