import json

import numpy as np
import pytest

from emdcli.games.files.reader import read_game_file
from emdcli.games.subgames import analyze_subgames
from emdcli.runtime.errors import InputError

PAYOFF_VERSION = 'NFG 1 R "Entry" { "Firm" "Café" } { 2 2 }\n\n1/2 -1 0 0 2.5e1 3 1/2 -1\n'
OUTCOME_VERSION = """NFG 1 R "A \\"quoted\\" {title}" { "Firm" "Firm" }
{ { "in" "out, \\"late\\"" } { "" "" } }
"two
lines"
{ { "a" 1/2, -1 } { "b" 25 3 } }
1 0 2 1
"""
HEADER = {"players": {"seller": 1, "buyer": 2}, "strategies": {"buyer": ["low", "high"], "seller": ["ask"]}}
ROLES = [
    {"name": "buyer", "count": 2, "strategies": ["low", "high"]},
    {"name": "seller", "count": 1, "strategies": ["ask"]},
]
GROUPS = [
    {"id": 7, "role": "buyer", "strategy": "high", "count": 2, "payoff": 2},
    {"id": 9, "role": "seller", "strategy": "ask", "count": 1, "payoff": 6},
]


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, suffix, encoding="utf-8"):
        (path := tmp_path / f"game{suffix}").write_bytes(text.encode(encoding))
        return read_game_file(path)

    return write_and_read


def create_egta_text(buyers, seller_payoffs=(5, 7)):
    return json.dumps(HEADER | {"profiles": [{"buyer": buyers, "seller": [["ask", 1, seller_payoffs]]}]})


@pytest.mark.parametrize(
    "text", [PAYOFF_VERSION, OUTCOME_VERSION, "\ufeff" + PAYOFF_VERSION.replace("\n", "\r\n")]
)
def test_nfg_versions_give_the_same_payoffs(read_text, text):
    game = read_text(text, ".NFG")
    assert game.rows.tolist() == [[0, 0], [1, 0], [0, 1], [1, 1]]
    assert game.utilities.tolist() == [[0.5, -1], [0, 0], [25, 3], [0.5, -1]]
    assert game.welfare.tolist() == [-0.5, 0, 28, -0.5]


def test_nfg_labels_are_unescaped_and_unique(read_text):
    roles = read_text(OUTCOME_VERSION, ".nfg").structure.roles
    assert [(role.name, *role.strategies) for role in roles] == [
        ("Firm_1", "in", 'out, "late"'),
        ("Firm_2", "1", "2"),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected 'NFG'; got the end"),
        (PAYOFF_VERSION[:-3], "expected a finite payoff .* end of the file"),
        (PAYOFF_VERSION + "4", "line 4: expected the end of the file"),
        (PAYOFF_VERSION.replace("2.5e1", "2,5"), "line 3: .* got ','"),
        (PAYOFF_VERSION.replace("1/2", "1/0"), "got '1/0'"),
        (PAYOFF_VERSION.replace("2.5e1", "nan"), "got 'nan'"),
        (PAYOFF_VERSION.replace("2 2", "2"), "2 players but 1 strategy sets"),
        (PAYOFF_VERSION.replace("2 2", "9000 9000"), "81,000,000 profiles"),
        (OUTCOME_VERSION.replace("0 2 1", "0 3 1"), "outcome index from 0 to 2; got '3'"),
        (OUTCOME_VERSION.replace("25 3", "25 3 4"), "line 5: expected '}'"),
    ],
)
def test_invalid_nfg_is_rejected(read_text, text, message):
    with pytest.raises(InputError, match=message):
        read_text(text, ".nfg")


def test_unreadable_files_are_rejected(read_text, tmp_path):
    with pytest.raises(InputError, match="save the file as UTF-8"):
        read_text(PAYOFF_VERSION, ".nfg", "cp1252")
    with pytest.raises(InputError, match="No such file"):
        read_game_file(tmp_path / "absent.nfg")


def test_egta_forms_keep_their_samples(read_text):
    by_group = [{"symmetry_groups": [{"id": 9, "payoff": 4 + p}, {"id": 7, "payoff": p}]} for p in (1, 3)]
    by_player = [
        {"players": [{"sid": 7, "p": p - 1}, {"sid": 9, "p": 4 + p}, {"sid": 7, "p": p + 1}]} for p in (1, 3)
    ]
    texts = [
        json.dumps({"roles": ROLES, "profiles": [{"symmetry_groups": GROUPS, "observations": observations}]})
        for observations in (by_group, by_player)
    ]
    for text in [*texts, create_egta_text([["high", 2, [1, 3]]])]:
        game = read_text(text, ".json")
        assert game.rows.tolist() == [[0, 2, 1]] * 2
        assert game.utilities.tolist() == [[0, 1, 5], [0, 3, 7]]
        assert game.welfare.tolist() == [7, 13]
        assert game.mean_payoffs[0, 2, 1].tolist() == [0, 2, 6]


def test_egta_profiles_without_payoffs_are_missing(read_text):
    profiles = [
        {"symmetry_groups": GROUPS},
        {"symmetry_groups": [GROUPS[0] | {"strategy": "low"}, GROUPS[1]], "observations": []},
        {"symmetry_groups": [GROUPS[0] | {"strategy": "low", "payoff": None}, GROUPS[1]]},
    ]
    assert read_text(json.dumps({"roles": ROLES, "profiles": profiles}), ".json").utilities.tolist() == [
        [0, 2, 6]
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{", "invalid JSON"),
        ('{"players": {"a": 1, "a": 2}}', "duplicate key 'a'"),
        ("[]", "not that of an EGTA game"),
        (json.dumps(HEADER), "requires the key 'profiles'"),
        (json.dumps(HEADER | {"profiles": []}), "no profile with payoffs"),
        (create_egta_text([["high", 1, [1, 3]]]), r"profiles\[0\]: role 'buyer' has 1 players; expected 2"),
        (create_egta_text([["mid", 2, [1, 3]]]), "'mid' of role 'buyer' is not declared"),
        (create_egta_text([["low", 1, [1, 3]]] * 2), "listed twice"),
        (create_egta_text([["high", 2, [1]]]), r"same number of payoffs; got \[1, 2\]"),
        (create_egta_text([["high", 2, [1, "3"]]]), "finite number or null; got '3'"),
        (create_egta_text([["high", 1.5, [1, 3]]]), "must be an integer"),
    ],
)
def test_invalid_egta_is_rejected(read_text, text, message):
    with pytest.raises(InputError, match=message):
        read_text(text, ".json")


def test_reference_egta_game_is_complete_and_solved(reference_data):
    game = read_game_file(reference_data / "games" / "hard_nash.json")
    assert len(game.mean_payoffs) == game.structure.profile_count == 49
    analysis = analyze_subgames(game)
    assert np.array_equal(analysis.subgames, [[True] * 9])
    assert {candidate.status for candidate in analysis.candidates} == {"confirmed"}
    assert not analysis.next_profiles
