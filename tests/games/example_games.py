"""Small games with known solutions."""

import itertools

import numpy as np

from emdcli.games.design_space import DesignSpace, Parameter
from emdcli.games.empirical import EmpiricalGame
from emdcli.games.equilibria.scc import SccConcept
from emdcli.games.evaluation import DesignEvaluator, EvaluationConfig
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.games.roles import RoleStructure
from emdcli.games.simulated_game import GameSpec, Samples
from emdcli.statistics.intervals import Range

PRISONERS_DILEMMA = [[3, 0], [4, 1]], [[3, 4], [0, 1]]
MATCHING_PENNIES = [[1, -1], [-1, 1]], [[-1, 1], [1, -1]]
CHICKEN = [[6, 2], [7, 0]], [[6, 7], [2, 0]]
BATTLE_OF_THE_SEXES = [[3, 0], [0, 2]], [[2, 0], [0, 3]]


def make_players(sizes, symmetric=False):
    strategies = [[f"s{i}" for i in range(size)] for size in sizes]
    if symmetric:
        return RoleStructure.create_symmetric(len(sizes), strategies[0])
    return RoleStructure.create_asymmetric(strategies)


def make_normal_form(payoffs, objective=None, error=0.0):
    """Build a game from one payoff array per player. `objective` defaults to welfare."""
    payoffs = np.array(payoffs, float)
    objective = payoffs.sum(axis=0) if objective is None else np.array(objective, float)
    profiles = RoleProfileIndex(make_players(payoffs.shape[1:]))
    return EmpiricalGame.from_means(profiles, objective.ravel(), payoffs.reshape(len(payoffs), -1).T, error)


def make_random_game(rng, sizes, symmetric=False):
    profiles = RoleProfileIndex(make_players(sizes, symmetric))
    return EmpiricalGame.from_means(profiles, rng.random(len(profiles)), rng.random(profiles.rows.shape))


def get_column_utilities(game):
    utilities = np.zeros(game.profiles.rows.shape)
    utilities[game.profiles.entry_profiles, game.profiles.entry_columns] = game.utilities.mean
    return utilities


def perturb_game(rng, game, error):
    """Return `game` with uniform noise of at most `error` on each mean."""
    objective, utilities = (
        means + rng.uniform(-error, error, means.shape)
        for means in (game.objective.mean, get_column_utilities(game))
    )
    return EmpiricalGame.from_means(game.profiles, objective, utilities, error)


def expand_symmetric_game(game):
    """Return the full normal form of a symmetric game: payoffs (players, *strategies), and objective."""
    count, strategies = game.profiles.structure.player_count, game.profiles.structure.column_count
    payoffs, objective = np.zeros((count, *[strategies] * count)), np.zeros([strategies] * count)
    rows, utilities = game.profiles.rows.tolist(), get_column_utilities(game)
    for choices in itertools.product(range(strategies), repeat=count):
        profile = rows.index(np.bincount(choices, minlength=strategies).tolist())
        payoffs[:, *choices], objective[choices] = utilities[profile, choices], game.objective.mean[profile]
    return payoffs, objective


class BernoulliGame:
    """A game of Bernoulli samples, which have maximal variance. `means(θ)` gives objectives and utilities.

    With `shared`, all samples of a draw are functions of one uniform variate.
    """

    def __init__(self, players, means, *, shared=False, rows=None, **spec):
        self.means, self.shared, self.rows, self.simulations = means, shared, rows, 0
        self.index = {
            tuple(row): profile for profile, row in enumerate(RoleProfileIndex(players).rows.tolist())
        }
        unit = Range(0.0, 1.0)
        defaults = {"space": DesignSpace((Parameter("x"),)), "objective_range": unit, "utility_range": unit}
        self.spec = GameSpec(players=players, **defaults | spec)
        self.calls, self.fail_at, self.failure = [], None, KeyboardInterrupt

    def simulate(self, theta, profiles, draws):
        if len(self.calls) == self.fail_at:
            raise self.failure
        self.calls.append(draws)
        self.simulations += len(profiles) * draws.count
        indices = [self.index[tuple(row)] for row in profiles.tolist()]
        means = np.column_stack(self.means(theta))
        rng = (
            draws.create_rng() if self.shared else np.random.default_rng([draws.seed, *repr(theta).encode()])
        )
        uniforms = rng.random(draws.count if self.shared else (*means.shape, draws.count))
        outcomes = (uniforms < means[:, :, None]).astype(float)[indices]
        return Samples(outcomes[:, 0], outcomes[:, 1:])

    def count_available_samples(self, theta, held_out):
        return self.rows(theta) if self.rows else None


def make_dilemma_game(**options):
    """Return a game in which s1 is dominant. The objective is maximal at θ = 0.5 and profile (s1, s1)."""
    utilities = np.array([[0.6, 0.0], [0.1, 0.9], [0.0, 0.4]])

    def compute_means(theta):
        return np.array([0.4, 0.55, 0.7]) - abs(theta[0] - 0.5) / 2, utilities

    return BernoulliGame(make_players([2, 2], symmetric=True), compute_means, **options)


def make_single_profile_game(mean, **options):
    """Return a single-profile game whose objective has mean `mean(*θ)`."""
    return BernoulliGame(make_players([1]), lambda theta: ([mean(*theta)], [[0.5]]), **options)


def make_evaluator(game, equilibrium=None, **settings):
    return DesignEvaluator(game, EvaluationConfig(**settings), equilibrium or SccConcept())
