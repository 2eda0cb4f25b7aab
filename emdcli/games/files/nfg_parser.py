"""Gambit's strategic-form format, in its payoff version and its outcome version."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Callable
from typing import NoReturn

import numpy as np

from emdcli.games.observations import GameObservations
from emdcli.games.role_profiles import MAX_PROFILES
from emdcli.games.roles import Role, RoleStructure
from emdcli.runtime.arrays import Floats
from emdcli.runtime.errors import InputError, require_input

TOKEN_PATTERN = re.compile(r'"(?:\\.|[^"\\])*"|[{},"]|[^\s{},"]+', re.DOTALL)


def parse_nfg(text: str) -> GameObservations:
    """Return one observation per profile, with one role per player.

    An empty or repeated label is made unique by its position, counted from 1.

    Raises:
        InputError: `text` is not a valid game, or has more than `MAX_PROFILES` profiles.
    """
    tokens = _TokenStream(text)
    tokens.read_literal("NFG")
    tokens.read_literal("1")
    tokens.read_literal("R", "D")
    tokens.read_string()
    players = _make_labels_unique(tokens.read_list(tokens.read_string))
    strategies = tokens.read_list(lambda: _read_strategies(tokens))
    require_input(
        len(players) == len(strategies),
        f"the header lists {len(players)} players but {len(strategies)} strategy sets",
    )
    shape = [len(labels) for labels in strategies]
    profile_count = math.prod(shape)
    require_input(
        profile_count <= MAX_PROFILES,
        f"the game has {profile_count:,} profiles, past the limit of {MAX_PROFILES:,}",
    )
    roles = (
        Role(name, 1, _make_labels_unique(labels)) for name, labels in zip(players, strategies, strict=True)
    )
    structure = RoleStructure(tuple(roles), has_player_columns=True)
    if tokens.peek_token().startswith('"'):
        tokens.read_string()
    if tokens.peek_token() == "{":
        utilities = _read_outcome_version(tokens, profile_count, len(players))
    else:
        payoffs = [tokens.read_number() for _ in range(profile_count * len(players))]
        utilities = np.reshape(payoffs, (profile_count, -1))
    if tokens.peek_token():
        tokens.raise_unexpected(f"the end of the file after {profile_count:,} profiles")
    # The first player's strategy varies fastest.
    strides = np.cumprod([1, *shape[:-1]], dtype=np.int64)
    rows = np.arange(profile_count)[:, None] // strides % np.array(shape, np.int64)
    return GameObservations(structure, rows, utilities)


def _read_strategies(tokens: _TokenStream) -> list[str] | range:
    if tokens.peek_token() == "{":
        return tokens.read_list(tokens.read_string)
    return range(1, 1 + tokens.read_integer("a strategy count", 1, MAX_PROFILES))


def _read_outcome_version(tokens: _TokenStream, profile_count: int, player_count: int) -> Floats:
    def read_outcome() -> list[float]:
        tokens.read_literal("{")
        tokens.read_string()
        payoffs = []
        for _ in range(player_count):
            payoffs.append(tokens.read_number())
            if tokens.peek_token() == ",":
                tokens.read_literal(",")
        tokens.read_literal("}")
        return payoffs

    # Outcome 0 is the null outcome, in which every payoff is 0.
    outcomes = np.array([[0.0] * player_count, *tokens.read_list(read_outcome)])
    return outcomes[
        [tokens.read_integer("an outcome index", 0, len(outcomes) - 1) for _ in range(profile_count)]
    ]


def _make_labels_unique(labels: list[str] | range) -> tuple[str, ...]:
    names = [str(label or position) for position, label in enumerate(labels, 1)]
    counts = Counter(names)
    return tuple(
        name if counts[name] == 1 else f"{name}_{position}" for position, name in enumerate(names, 1)
    )


class _TokenStream:
    def __init__(self, text: str) -> None:
        self._text, self._tokens, self._index = text, [*TOKEN_PATTERN.findall(text), ""], 0

    def peek_token(self) -> str:
        """Return the next token, or the empty string at the end of the file."""
        return self._tokens[self._index]

    def raise_unexpected(self, expected: str) -> NoReturn:
        match = next(itertools.islice(TOKEN_PATTERN.finditer(self._text), self._index, None), None)
        if match is None:
            raise InputError(f"expected {expected}; got the end of the file")
        line = self._text.count("\n", 0, match.start()) + 1
        raise InputError(f"line {line}: expected {expected}; got {match[0][:40]!r}")

    def read_literal(self, *choices: str) -> None:
        if self.peek_token() not in choices:
            self.raise_unexpected(" or ".join(map(repr, choices)))
        self._index += 1

    def read_string(self) -> str:
        token = self.peek_token()
        if len(token) < 2 or token[0] != '"':
            self.raise_unexpected("a label in double quotes")
        self._index += 1
        return re.sub(r'\\(["\\])', r"\1", token[1:-1])

    def read_number(self) -> float:
        numerator, is_fraction, denominator = self.peek_token().partition("/")
        try:
            value = int(numerator) / int(denominator) if is_fraction else float(numerator)
        except ValueError, ArithmeticError:
            value = math.nan
        if not math.isfinite(value):
            self.raise_unexpected("a finite payoff such as 2, -0.5 or 1/3")
        self._index += 1
        return value

    def read_integer(self, description: str, minimum: int, maximum: int) -> int:
        token = self.peek_token()
        if not (token.isdecimal() and len(token) < 20 and minimum <= int(token) <= maximum):
            self.raise_unexpected(f"{description} from {minimum} to {maximum:,}")
        self._index += 1
        return int(token)

    def read_list[Item](self, read_item: Callable[[], Item]) -> list[Item]:
        self.read_literal("{")
        items = []
        while self.peek_token() != "}":
            items.append(read_item())
        self._index += 1
        return items
