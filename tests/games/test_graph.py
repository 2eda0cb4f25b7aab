import networkx as nx
import numpy as np
import pytest

from emdcli.games.graph import build_better_response_graph
from tests.games.example_games import PRISONERS_DILEMMA, make_normal_form, make_random_game, perturb_game


def list_edges(game, tolerance):
    graph = build_better_response_graph(game.profiles, game.gains.mean, tolerance)
    return set(zip(graph.sources.tolist(), graph.targets.tolist(), strict=True))


def test_prisoners_dilemma_edges_point_to_defection():
    assert list_edges(make_normal_form(PRISONERS_DILEMMA), 0) == {(0, 1), (0, 2), (1, 3), (2, 3)}


@pytest.mark.parametrize("seed", range(20))
def test_graphs_are_nested_as_in_theorem_2_1(seed):
    rng, epsilon = np.random.default_rng(seed), 0.03
    true = make_random_game(rng, [4, 4, 4], symmetric=seed % 2 == 0)
    assert (
        list_edges(true, 0)
        <= list_edges(perturb_game(rng, true, epsilon), 2 * epsilon)
        <= list_edges(true, 4 * epsilon)
    )


@pytest.mark.parametrize("seed", range(60))
def test_sinks_equal_attracting_components(seed):
    rng = np.random.default_rng(seed)
    sizes = [[8, 8], [2, 2, 2], [3, 3, 3], [2] * 5][seed % 4]
    game = make_normal_form(rng.integers(0, [4, 1000, 1000][seed % 3], (len(sizes), *sizes)))
    labels = build_better_response_graph(game.profiles, game.gains.mean, 0).label_sinks()
    found = {frozenset(np.flatnonzero(labels == label).tolist()) for label in set(labels.tolist()) - {-1}}
    assert found == set(map(frozenset, nx.attracting_components(nx.DiGraph(list(list_edges(game, 0))))))
