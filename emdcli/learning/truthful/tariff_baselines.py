"""The baselines that a trained tariff rule must beat on the validation profiles."""

import numpy as np

from emdcli.learning.truthful.tariff_samples import Samples
from emdcli.mechanisms.truthful.myerson import BinnedDistribution, convolve_distributions
from emdcli.mechanisms.truthful.tariff import Rule, create_vcg_rule
from emdcli.mechanisms.truthful.tariff_fallback import MyersonRule
from emdcli.runtime.arrays import Floats
from emdcli.values.base import ValueDistribution

MAX_FITTED_VALUES = 2**22
"""Limits the size of a saved Myerson rule."""
MAX_FILE_BINS, MIN_BIN_SIZE, THRESHOLD_DIGITS = 256, 5, 3


def fit_baselines(samples: Samples, values: ValueDistribution) -> dict[str, Rule]:
    """VCG, and item-wise and bundled Myerson for the training profiles, by `TariffAuction` rule name."""
    _, bidder_count, item_count = samples.training.shape
    profiles = samples.training[: MAX_FITTED_VALUES // (bidder_count * item_count)]
    # Symmetric bidders and items pool their values.
    if values.symmetric_bidders:
        profiles = profiles.reshape(-1, 1, item_count)
    columns = (
        profiles.transpose(0, 2, 1).reshape(-1, profiles.shape[1], 1) if values.symmetric_items else profiles
    )
    fit_distribution = _fit_coarse_distribution if samples.from_file else BinnedDistribution.from_atoms
    marginals = [fit_distribution(column) for column in columns.reshape(len(columns), -1).T]
    indices = np.arange(len(marginals)).reshape(columns.shape[1:])
    indices = np.broadcast_to(indices, (bidder_count, item_count))
    rules: dict[str, Rule] = {
        "vcg": create_vcg_rule(bidder_count),
        "itemwise_myerson": MyersonRule.from_distributions(marginals, indices),
    }
    if item_count > 1:
        bundles = [
            (
                convolve_distributions([marginals[index] for index in indices[bidder]])
                if samples.independent
                else None
            )
            or fit_distribution(profiles[:, bidder].sum(1))
            for bidder in range(profiles.shape[1])
        ]
        bundle_indices = np.broadcast_to(np.arange(len(bundles))[:, None], (bidder_count, 1))
        rules["bundled_myerson"] = MyersonRule.from_distributions(bundles, bundle_indices)
    return rules


def _fit_coarse_distribution(values: Floats) -> BinnedDistribution:
    """Bin a file's values at rounded quantiles, so that the saved rule discloses no row.

    A value that fills two bins is a price point, and stays exact: rounding it down would lose revenue.
    """
    values = np.sort(values)
    bin_size = max(MIN_BIN_SIZE, len(values) // MAX_FILE_BINS)
    support, counts = np.unique(values, return_counts=True)
    quantiles = np.setdiff1d(values[::bin_size], price_points := support[counts >= 2 * bin_size])
    steps = 10 ** (np.floor(np.log10(np.where(quantiles > 0, quantiles, 1))) + 1 - THRESHOLD_DIGITS)
    edges = np.union1d(np.minimum(np.floor(quantiles / steps) * steps, quantiles), price_points)
    return BinnedDistribution.from_atoms(edges[np.searchsorted(edges, values, side="right") - 1])
