"""Running means and variances, in memory that is constant in the sample count."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from emdcli.runtime.arrays import Bools, Floats


class Moments(NamedTuple):
    """Sufficient statistics of several quantities. Each array has shape (quantities,)."""

    sample_counts: Floats
    mean: Floats
    squared_deviations: Floats
    """The sum of squared deviations from the mean."""

    @classmethod
    def create_empty(cls, quantity_count: int) -> Moments:
        """Return the moments of `quantity_count` quantities without samples."""
        return cls(*np.zeros((3, quantity_count)))

    @classmethod
    def from_samples(cls, values: Floats) -> Moments:
        """Return the moments of `values` (quantities, draws). `values` is centred in place."""
        mean = values.mean(axis=1)
        values -= mean[:, None]
        return cls(np.full(len(mean), float(values.shape[1])), mean, np.einsum("ij,ij->i", values, values))

    @classmethod
    def concatenate_moments(cls, parts: Iterable[Moments]) -> Moments:
        """Return the quantities of all `parts`, in order."""
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Floats]) -> Moments:
        """Invert `to_arrays`."""
        return cls(arrays["samples"], arrays["mean"], arrays["squares"])

    def to_arrays(self) -> dict[str, Floats]:
        """Return the checkpoint arrays. The keys are part of the file format."""
        return {"samples": self.sample_counts, "mean": self.mean, "squares": self.squared_deviations}

    def merge_moments(self, other: Moments) -> Moments:
        """Pool with `other` by Chan's update, which is stable when the mean far exceeds the spread."""
        sample_counts = self.sample_counts + other.sample_counts
        weight, shift = other.sample_counts / np.maximum(sample_counts, 1), other.mean - self.mean
        squared_deviations = (
            self.squared_deviations + other.squared_deviations + shift**2 * self.sample_counts * weight
        )
        return Moments(sample_counts, self.mean + shift * weight, squared_deviations)

    def select_moments(self, indices: slice) -> Moments:
        """Return the moments of the quantities at `indices`."""
        return Moments(self.sample_counts[indices], self.mean[indices], self.squared_deviations[indices])

    def scatter_moments(self, mask: Bools) -> Moments:
        """Return len(`mask`) quantities: these where `mask` is true, and empty ones elsewhere."""
        scattered = np.zeros((3, len(mask)))
        scattered[:, mask] = self
        return Moments(*scattered)

    @property
    def variance(self) -> Floats:
        return self.squared_deviations / np.maximum(self.sample_counts - 1, 1)

    @property
    def standard_error(self) -> Floats:
        return np.sqrt(self.variance / np.maximum(self.sample_counts, 1))
