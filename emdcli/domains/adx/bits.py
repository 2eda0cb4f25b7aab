"""A random number generator and bitset operations for compiled code."""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from emdcli.runtime.jit import jit_inline

type Words = NDArray[np.uint64]
"""A generator's state is one word, held in an array so that drawing can advance it."""


@jit_inline
def draw_word(state: Words) -> np.uint64:
    """SplitMix64 (Steele, Lea and Flood 2014), which costs nothing to seed."""
    state[0] += np.uint64(0x9E3779B97F4A7C15)
    word = state[0]
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@jit_inline
def draw_uniform(state: Words) -> float:
    """Return a sample of U[0, 1) with 53 random bits."""
    return np.int64(draw_word(state) >> np.uint64(11)) * 2.0**-53


@jit_inline
def draw_head_count(state: Words, toss_count: int) -> int:
    """Return a sample of Binomial(`toss_count`, 1/2), for `toss_count` from 1 to 64."""
    return count_bits(draw_word(state) >> np.uint64(64 - toss_count))


@jit_inline
def count_bits(bitset: int | np.uint64) -> int:
    word, count = np.uint64(bitset), 0
    while word:  # The compiler turns this loop into one instruction.
        word &= word - np.uint64(1)
        count += 1
    return count


@jit_inline
def find_lowest_bit(bitset: int) -> int:
    return trailing_zeros(bitset)  # type: ignore[call-arg]


@jit_inline
def clear_lowest_bit(bitset: int) -> int:
    return bitset & (bitset - 1)


@jit_inline
def has_bit(bitset: int, index: int) -> int:
    return (bitset >> index) & 1
