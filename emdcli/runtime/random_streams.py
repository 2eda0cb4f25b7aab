"""Addressable random streams, so that results depend on the seed alone."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class RandomStream:
    """An infinite sequence of independent draws. Streams that differ in any field are independent.

    Searches use `held_out=False` and certifiers `True`, so they share no draw, whatever their seeds.
    A domain backed by a file has only two sequences: its training rows and its held-out rows.
    """

    seed: int
    path: tuple[int, ...] = ()
    held_out: bool = False

    def create_substream(self, *path: int) -> RandomStream:
        return RandomStream(self.seed, self.path + path, self.held_out)

    def take_slice(self, count: int, start: int = 0) -> StreamSlice:
        return StreamSlice(self, start, count)


@dataclass(frozen=True)
class StreamSlice:
    """Draws `start` to `start + count` of a stream. Equal slices give common random numbers."""

    stream: RandomStream
    start: int
    count: int

    def _create_seed_sequence(self) -> np.random.SeedSequence:
        stream = self.stream
        key = (int(stream.held_out), len(stream.path), *stream.path, self.start)
        return np.random.SeedSequence(stream.seed, spawn_key=key)

    @property
    def seed(self) -> int:
        """A seed of 53 bits, which any language's JSON reader holds exactly."""
        return int(self._create_seed_sequence().generate_state(1, np.uint64)[0]) >> 11

    def create_rng(self) -> np.random.Generator:
        return np.random.default_rng(self._create_seed_sequence())

    @property
    def rows(self) -> slice:
        return slice(self.start, self.start + self.count)
