"""Splits a file's rows into a training set and a held-out set."""

import numpy as np

from emdcli.runtime.arrays import Ints


def get_fixed_permutation(count: int) -> Ints:
    """Return a permutation that is independent of the run's seed, so that held-out rows never change."""
    return np.random.default_rng(0).permutation(count)


def split_held_out(count: int, held_out: float) -> tuple[Ints, Ints]:
    """Return the training and the held-out indices. If `count` is at least 2, neither is empty."""
    order = get_fixed_permutation(count)
    held_out_count = min(max(round(count * held_out), 1), count - 1)
    return order[held_out_count:], order[:held_out_count]
