"""A record of a custom sealed-bid rule's outcomes, which a resumed run replays to detect an edited rule."""

import numpy as np

from emdcli.domains.sealed_bid import SealedBidAuction
from emdcli.games.design_space import Theta
from emdcli.mechanisms.formats.custom import CustomRule
from emdcli.runtime.checkpoint_store import CheckpointStore
from emdcli.runtime.replay_errors import ReplayMismatch

RULE_JOURNAL = "rule"
DESIGN_COUNT = 16
POINTS_PER_AXIS = 101


def record_rule(domain: SealedBidAuction, store: CheckpointStore) -> None:
    """Store the rule's checksum at `DESIGN_COUNT` random designs, unless `store` has them."""
    if store.read_records(RULE_JOURNAL):
        return
    rng = np.random.default_rng(0)
    axes = [parameter.build_grid(POINTS_PER_AXIS) for parameter in domain.spec.space.parameters]
    designs = {tuple(axis[int(rng.integers(len(axis)))] for axis in axes): None for _ in range(DESIGN_COUNT)}
    checksums = [_compute_checksum(domain, theta) for theta in designs]
    store.append_record(RULE_JOURNAL, {"designs": list(designs), "checksums": checksums})


def verify_rule(domain: SealedBidAuction, store: CheckpointStore) -> None:
    """Raise ReplayMismatch if the rule does not reproduce the checksums in `store`."""
    for record in store.read_records(RULE_JOURNAL):
        for theta, expected in zip(record["designs"], record["checksums"], strict=True):
            if not np.allclose(_compute_checksum(domain, tuple(theta)), expected, rtol=1e-9, atol=0):
                raise ReplayMismatch("rule", f"at θ = {theta}, it does not reproduce the stored outcomes")


def _compute_checksum(domain: SealedBidAuction, theta: Theta) -> list[float]:
    rule = domain.build_game(theta).rule
    assert isinstance(rule, CustomRule)
    return rule.compute_checksum()
