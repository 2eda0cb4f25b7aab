"""Against what the authors' own simulator gave."""

import csv
import json

import numpy as np
import pytest

from emdcli.domains.adx.domain import AdExchange
from emdcli.domains.adx.markets import Markets
from emdcli.games.role_profiles import RoleProfileIndex
from emdcli.runtime.random_streams import RandomStream
from reference.adx_simulator import Campaign, ReferenceExchange, extract_allocation


def simulate_means(game, theta, markets=100_000):
    profiles = RoleProfileIndex(game.spec.players).rows
    chunks = [
        game.simulate(theta, profiles, RandomStream(7).take_slice(4000, start))
        for start in range(0, markets, 4000)
    ]
    return [
        np.mean([part.mean(axis=-1) for part in parts], axis=0)
        for parts in zip(*(chunk[:2] for chunk in chunks), strict=True)
    ]


def test_the_reference_markets_get_the_same_plans(reference_data):
    records = [json.loads(line) for line in (reference_data / "adx_markets.jsonl").read_text().splitlines()]
    assert len(records) == 200
    for record in records:
        game = AdExchange(agents=len(record["campaigns"]))
        reference = ReferenceExchange(game, record["reserves"])
        campaigns = [
            Campaign(reference.find_matching_segments(c["target"]), c["reach"], c["budget"])
            for c in record["campaigns"]
        ]
        targets = [game.population.matches.tolist().index(sum(1 << i for i in c.matches)) for c in campaigns]
        assert game.population.reach[targets].tolist() == [c.reach for c in campaigns]
        values = np.array([[c.value for c in campaigns]])
        market = Markets(np.array([targets]), values, np.zeros((1, 8), np.int64), np.zeros(1, np.uint64))

        _, plans = game.play_markets(record["reserves"], np.array([[game.agents, 0]]), market)

        assert extract_allocation(plans, 0) == record["we_allocation"]
        assert extract_allocation(plans, 1) == record["wf_allocation"]
        assert plans.prices[1] == pytest.approx(record["wf_prices"], abs=1e-7)
        value = reference.compute_walrasian_objective(campaigns, record["we_allocation"], plans.prices[0])
        assert value == pytest.approx(record["we_objective"], abs=1e-4)


@pytest.mark.parametrize("reserve", [0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0])
def test_means_match_published_values(reference_data, reserve):
    table = csv.DictReader((reference_data / "adx_published_means.csv").read_text().splitlines())
    rows = [row for row in table if float(row["reserve"]) == reserve]
    revenue, utilities = simulate_means(AdExchange(users=1000, agents=8), (reserve,) * 8)
    assert len(rows) == len(revenue)
    for row in rows:
        profile = int(row["n_wf"])
        assert revenue[profile] == pytest.approx(float(row["revenue"]), rel=0.025)
        for utility, published in zip(
            utilities[profile], (row["utility_we"], row["utility_wf"]), strict=True
        ):
            assert utility == (pytest.approx(float(published), abs=0.6) if published else 0)


def test_one_published_row_matches_without_reference_data():
    # From the raw results of Areyan Viqueira et al. 2019: four agents on each strategy, reserves of 0.6.
    revenue, utilities = simulate_means(AdExchange(users=1000, agents=8), (0.6,) * 8, 20_000)
    assert revenue[4] == pytest.approx(168.482, rel=0.025)
    assert utilities[4] == pytest.approx([5.518, 6.333], abs=0.6)
