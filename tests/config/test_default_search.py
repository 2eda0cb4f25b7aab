"""The default search of `multi_item` is exactly truthful, and depends on the demand type and size."""

import pytest

from emdcli.config import catalog
from emdcli.config.composer import Composer
from emdcli.config.planning import plan_launch
from emdcli.runtime.errors import InputError


@pytest.fixture(scope="module")
def composer():
    return Composer()


def list_searches(composer, overrides):
    jobs = plan_launch(composer, overrides.split(), True, "").jobs
    return [job["origin"]["choices"]["search"] for job in jobs]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("domain=multi_item search.tariff_count=2", ["tariff"]),
        ("search=truthful domain.demand=additive,unit,combinatorial", ["tariff", "ama", "ama"]),
        ("setting=3x10 domain.demand=unit search.steps=5", ["assignment"]),
        ("setting=2x2 domain.demand=exactly domain.k=2 domain.items=4,8", ["ama", "assignment"]),
        ("setting=2x2 domain.demand=combinatorial domain.items=1 domain.bidders=200", ["assignment"]),
        ("setting=2x3_unit search=regretnet", ["regretnet"]),
    ],
)
def test_search_follows_the_domain(composer, overrides, expected):
    assert list_searches(composer, overrides) == expected


def test_every_setting_defaults_to_a_truthful_search(composer):
    settings = ",".join(catalog.list_choices("setting", composer.directories))
    assert set(list_searches(composer, f"setting={settings}")) == {"tariff", "ama"}


def test_key_of_a_network_names_the_search_that_has_it(composer):
    with pytest.raises(InputError, match="add search=regretnet"):
        list_searches(composer, "setting=2x2 search.regret_budget=0.002")
