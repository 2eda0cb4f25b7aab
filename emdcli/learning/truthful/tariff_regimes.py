"""The regimes of a tariff model: how they are listed, initialised, pruned and split."""

import itertools
import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from emdcli.learning.truthful.tariff_samples import ValueScales
from emdcli.mechanisms.truthful.tariff_rule import TariffRule
from emdcli.runtime.arrays import Bools, Floats, Ints

INITIAL_RESERVE_RANGE = (1.0, -1.6)
"""The first and last tariff's reserves, in winning margins above the monopoly price."""
BALANCING_STEPS, BALANCING_PROFILES = 30, 512
MIN_SCORE_LOSS = 1e-4
"""An orbit is pruned if the mean of Φ falls by fewer winning margins than this without it."""
SPLIT_DISTANCE = 0.4
"""How far a split moves a reserve, in winning margins."""
SPLIT_SHARE = 0.25
"""The share of its parent's profiles that a new orbit starts with."""


@dataclass(frozen=True, eq=False)
class TariffModel:
    """A rule, and the integer labels that say which of its parameters are trained as one."""

    rule: TariffRule
    tariffs: Ints
    """(regimes, bidders): the tariff that each bidder's reserves started from."""
    roles: Ints
    """(regimes, bidders): bidders with equal labels have the same regime-specific reserve offset."""
    orbits: Ints
    """(regimes,): regimes with equal labels are bidder permutations of each other, and have one fee."""
    share_bidders: bool
    """If false, each regime is its own orbit, and bidder weights are trained too."""
    scales: ValueScales

    def select_regimes(self, selected: Ints | Bools) -> TariffModel:
        rule = TariffRule(self.rule.reserves[selected], self.rule.fees[selected], self.rule.weights)
        roles, orbits = (relabel_groups(labels[selected]) for labels in (self.roles, self.orbits))
        return replace(self, rule=rule, tariffs=self.tariffs[selected], roles=roles, orbits=orbits)


def relabel_groups(*labels: Ints) -> Ints:
    """Consecutive labels from 0 for the distinct tuples of the broadcast arrays `labels`."""
    keys = np.ravel_multi_index(labels, [int(array.max()) + 1 for array in labels])
    return np.unique(keys, return_inverse=True)[1]


def count_regimes(bidder_count: int, tariff_count: int, max_deviations: int) -> int:
    if tariff_count == 1:
        return 1
    return sum(
        math.comb(bidder_count, count) * (tariff_count - 1) ** count for count in range(max_deviations + 1)
    )


def list_regimes(bidder_count: int, tariff_count: int, max_deviations: int, default_tariff: int) -> Ints:
    """(regimes, bidders): every way for at most `max_deviations` bidders to leave `default_tariff`."""
    others = [tariff for tariff in range(tariff_count) if tariff != default_tariff]
    regimes = np.full(
        (count_regimes(bidder_count, tariff_count, max_deviations), bidder_count), default_tariff
    )
    deviations = (
        (bidders, tariffs)
        for count in range(max_deviations + 1)
        for tariffs in itertools.product(others, repeat=count)
        for bidders in itertools.combinations(range(bidder_count), count)
    )
    for regime, (bidders, tariffs) in zip(regimes, deviations, strict=True):
        regime[list(bidders)] = tariffs
    return regimes


def initialise_model(
    tariffs: Ints, share_bidders: bool, scales: ValueScales, profiles: Floats
) -> TariffModel:
    """Evenly spaced reserves, with fees under which each multiset of `tariffs` is chosen equally often.

    A regime that is never chosen has no gradient, so the fees are balanced by Sinkhorn iterations.
    """
    (regime_count, bidder_count), tariff_count = tariffs.shape, int(tariffs.max()) + 1
    levels = np.linspace(*INITIAL_RESERVE_RANGE, tariff_count) if tariff_count > 1 else np.array([-0.01])
    reserves = scales.monopoly_prices + levels[tariffs][..., None] * scales.margins
    rule = TariffRule(reserves, np.zeros(regime_count), np.ones(bidder_count))
    scores = rule.compute_regime_scores(profiles[:BALANCING_PROFILES]).T
    multisets = np.unique(np.sort(tariffs, axis=1), axis=0, return_inverse=True)[1]
    fees = (np.bincount(multisets, scores.mean(0)) / np.bincount(multisets))[multisets]
    spread = max(float((scores - fees).std(1).mean()), 1e-3 * float(scales.margins.mean()))
    for temperature in spread * np.geomspace(1, 0.05, BALANCING_STEPS):
        shares = np.bincount(multisets, softmax((scores - fees) / temperature, axis=1).mean(0))
        fees = fees + temperature * np.log(shares * len(shares) + 1e-3)[multisets]
    orbits = multisets if share_bidders else np.arange(regime_count)
    roles = relabel_groups(orbits[:, None], tariffs if share_bidders else np.arange(bidder_count))
    return TariffModel(replace(rule, fees=fees - fees.min()), tariffs, roles, orbits, share_bidders, scales)


def _compute_orbit_scores(model: TariffModel, profiles: Floats) -> Floats:
    scores = model.rule.compute_regime_scores(profiles)
    return np.stack([scores[model.orbits == orbit].max(0) for orbit in range(model.orbits.max() + 1)])


def prune_regimes(model: TariffModel, profiles: Floats, lowest_bids: Floats) -> TariffModel:
    """Remove, one at a time, the orbits that are unused or nearly duplicate others on `profiles`."""
    # An orbit may only set prices, by attaining Φ with one bidder at its lowest bids.
    rows = np.arange(len(profiles))
    bidders, without_bidder = rows % len(lowest_bids), profiles.copy()
    without_bidder[rows, bidders] = lowest_bids[bidders]
    scores = _compute_orbit_scores(model, np.concatenate([profiles, without_bidder]))
    kept = np.unique(scores.argmax(0))
    while len(kept) > 1:
        second, first = np.partition(scores[kept], -2, axis=0)[-2:]
        losses = np.bincount(scores[kept].argmax(0), first - second, len(kept)) / len(profiles)
        if losses.min() >= MIN_SCORE_LOSS * model.scales.margins.mean():
            break
        kept = np.delete(kept, losses.argmin())
    return model.select_regimes(np.isin(model.orbits, kept))


def split_regimes(
    model: TariffModel, profiles: Floats, split_count: int, max_regimes: int, rng: np.random.Generator
) -> TariffModel:
    """Add up to `split_count` perturbed copies of frequently chosen orbits, within `max_regimes` regimes."""
    scores = _compute_orbit_scores(model, profiles)
    maxima, usage = scores.max(0), np.bincount(scores.argmax(0)) / len(profiles)
    for parent in rng.choice(len(usage), split_count, p=usage**0.5 / (usage**0.5).sum()):
        child = _perturb_orbit(model.select_regimes(model.orbits == parent), rng)
        if len(model.orbits) + len(child.orbits) > max_regimes:
            continue
        advantage = child.rule.compute_regime_scores(profiles).max(0) - maxima
        fees = child.rule.fees + np.quantile(advantage, 1 - SPLIT_SHARE * usage[parent])
        reserves = np.concatenate([model.rule.reserves, child.rule.reserves])
        model = replace(
            model,
            rule=TariffRule(reserves, np.append(model.rule.fees, fees), model.rule.weights),
            tariffs=np.concatenate([model.tariffs, child.tariffs]),
            roles=np.concatenate([model.roles, child.roles + model.roles.max() + 1]),
            orbits=np.append(model.orbits, child.orbits + model.orbits.max() + 1),
        )
    return model


def _perturb_orbit(orbit: TariffModel, rng: np.random.Generator) -> TariffModel:
    """Move the reserves of every role at random. Half the time, one bidder first gets a role of its own."""
    role = rng.integers(orbit.roles.max() + 1)
    regimes, bidders = np.nonzero(orbit.roles == role)
    if len(regimes) > len(orbit.orbits) and rng.random() < 0.5:
        orbit = orbit.select_regimes(regimes)
        orbit.roles[np.arange(len(regimes)), bidders] = orbit.roles.max() + 1
    margins = orbit.scales.margins
    shifts = rng.normal(0, SPLIT_DISTANCE, (orbit.roles.max() + 1, len(margins))) * margins
    return replace(orbit, rule=replace(orbit.rule, reserves=orbit.rule.reserves + shifts[orbit.roles]))
