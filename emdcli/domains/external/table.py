"""`domain=table`: recorded games, from a table with one game per row or from a game file."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from emdcli.data.split import get_fixed_permutation, split_held_out
from emdcli.domains.external.game_declaration import ExternalGameConfig
from emdcli.domains.external.game_table import GameTable
from emdcli.games.design_space import DesignSpace, Theta
from emdcli.games.files.reader import PARSERS, read_game_file
from emdcli.games.simulated_game import RecordedGame, Samples
from emdcli.games.ties import MEAN_RELATIVE_ERROR
from emdcli.runtime.arrays import Floats, Ints
from emdcli.runtime.errors import InputError, require_input, require_probability
from emdcli.runtime.random_streams import StreamSlice
from emdcli.storage.stage_result import StageResult
lazy from emdcli.domains.external.incomplete_game import IncompleteGame
lazy from emdcli.domains.external.table_reader import open_data_table, read_game_table


@dataclass(kw_only=True)
class TabularGame(ExternalGameConfig, RecordedGame):
    """A design has as many draws as the minimum row count among its profiles.

    A profile with more rows gives each draw the mean of several. Such means are still independent, unbiased
    and within range, so every bound holds and no row is wasted. Rows of different profiles need not be
    paired; if they are, in the same order, the split keeps them so.
    """

    path: str
    held_out: float = 0.5
    decimal_mark: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_probability("domain.held_out", self.held_out)
        self._is_game_file = isinstance(self.path, str) and Path(self.path).suffix.lower() in PARSERS
        if self._is_game_file:
            table = self._read_game_file()
        else:
            table = read_game_table(open_data_table(self.path, self, self.decimal_mark), self)
        self._incomplete_game = self._analyze_incomplete_game(table) if table.missing_profile_count else None
        if self._incomplete_game:
            table = table.restrict_strategies(self._incomplete_game.selected_subgame)
        self._table, self._get_split = table, cache(self._split_rows)
        self._min_row_counts = {
            theta: min(map(len, design.values())) for theta, design in table.cells.items()
        }
        self._has_no_held_out_rows = min(self._min_row_counts.values()) < 2
        self.spec = self.build_game_spec(
            table.players,
            DesignSpace(table.parameters, designs=tuple(table.cells)),
            caveats=self._list_caveats(),
            estimate_only=self._has_no_held_out_rows or self._incomplete_game is not None,
        )

    def simulate(self, theta: Theta, profiles: Ints, draws: StreamSlice) -> Samples:
        table, held_out = self._table, draws.stream.held_out
        available = self.count_available_samples(theta, held_out)
        require_input(
            draws.rows.stop <= available,
            f"{table.source_name} gives {available:,} draws at θ = {list(theta)}, not {draws.rows.stop:,}",
        )
        objective, utilities = [], []
        metrics = {name: np.empty((len(profiles), draws.count)) for name in table.metrics}
        for index, profile in enumerate(profiles):
            rows = table.cells[theta][tuple(profile.tolist())]
            part = self._get_split(len(rows))[held_out]
            edges = np.arange(draws.start, draws.rows.stop + 1) * len(part) // available
            used = rows[part[edges[0] : edges[-1]]]
            objective.append(_average_ranges(table.objective[used], edges))
            for name, column in table.metrics.items():
                metrics[name][index] = _average_ranges(column[used], edges)
            utilities.append(table.convert_to_columns(profile, _average_ranges(table.utilities[used], edges)))
        return Samples(np.stack(objective), np.stack(utilities), metrics)

    def count_available_samples(self, theta: Theta, held_out: bool) -> int:
        require_input(
            theta in self._table.cells,
            f"{self._table.source_name} has no rows at θ = {list(theta)}; use search=exhaustive",
        )
        return len(self._get_split(self._min_row_counts[theta])[held_out])

    def describe_records(self, delta: float) -> StageResult:
        if self._incomplete_game is None:
            return StageResult()
        return self._incomplete_game.build_result(delta, self._get_symmetry_hint(self._table))

    def _read_game_file(self) -> GameTable:
        require_input(
            not self.symmetric and self.roles is None,
            f"{self.path} declares its own players; remove domain.symmetric and domain.roles",
        )
        require_input(
            self.objective in ("revenue", "welfare"),
            f"{self.path} holds only utilities, so the objective is welfare; remove domain.objective",
        )
        require_input(
            not self.metric_ranges, f"{self.path} holds only utilities; remove domain.metric_ranges"
        )
        observations = read_game_file(Path(self.path))
        self.objective, players = "welfare", observations.structure
        if (bounds := self.parse_range("utility_range")) and self.objective_range is None:
            self.objective_range = [players.player_count * end for end in bounds]
        utilities = observations.utilities[players.has_player_columns | (observations.rows > 0)]
        for name, values in ("utility_range", utilities), ("objective_range", observations.welfare):
            if bounds := self.parse_range(name):
                tolerance = MEAN_RELATIVE_ERROR * max(map(abs, bounds))
                require_input(
                    bounds.low - tolerance <= values.min() and values.max() <= bounds.high + tolerance,
                    f"{self.path} has values from {values.min():g} to {values.max():g}, outside "
                    f"domain.{name}={list(bounds)}",
                )
        return GameTable.from_observations(self.path, observations)

    def _analyze_incomplete_game(self, table: GameTable) -> IncompleteGame:
        try:
            require_input(len(table.cells) == 1, "designs can be compared only on complete games")
            return IncompleteGame(table)
        except InputError as error:
            hint = self._get_symmetry_hint(table)
            raise InputError(f"{table.describe_missing_profiles()}, and {error}.{hint}") from error

    def _get_symmetry_hint(self, table: GameTable) -> str:
        if not table.players.has_player_columns:
            return ""
        return " If players are interchangeable, set domain.symmetric=true or domain.roles."

    def _split_rows(self, count: int) -> tuple[Ints, Ints]:
        if self._has_no_held_out_rows:
            return get_fixed_permutation(count), get_fixed_permutation(count)
        return split_held_out(count, self.held_out)

    def _list_caveats(self) -> tuple[str, ...]:
        table, caveats = self._table, []
        sizes = [len(rows) for design in table.cells.values() for rows in design.values()]
        theta = min(self._min_row_counts, key=self._min_row_counts.__getitem__)
        design = table.cells[theta]
        sparsest_cell = table.format_profile_cell(theta, min(design, key=lambda key: len(design[key])))
        if self._incomplete_game:
            caveats.append("Profiles are missing, so an equilibrium of a subgame may not be one of the game.")
        if not table.parameters and not self._is_game_file:
            caveats.append("The table has no column theta_NAME, so all its rows are samples of one game.")
        if self._has_no_held_out_rows and len(table.cells) == 1:
            caveats.append(
                f"There is only one sample for {sparsest_cell}, so none could be held out, and any sampling "
                "error in the payoffs is unknown."
            )
        elif self._has_no_held_out_rows:
            caveats.append(
                f"There is only one row for {sparsest_cell}, so none could be held out. These figures "
                "come from the rows that chose the design, and may be biased upward."
            )
        else:
            caveats.append(
                f"{self.held_out:.0%} of each profile's rows were held out from the search. Rows are taken "
                "to be independent games, with design and strategies assigned without regard to the outcome."
            )
            if min(sizes) < max(sizes):
                caveats.append(
                    f"Profiles have from {min(sizes):,} rows, for {sparsest_cell}, to {max(sizes):,}. Extra "
                    "rows are averaged in, but a design's profile with the fewest rows sets its number of "
                    "draws."
                )
        return tuple(caveats)


def _average_ranges(rows: Floats, edges: Ints) -> Floats:
    """Return the mean of each range of `rows` between consecutive `edges`."""
    if len(rows) == len(edges) - 1:
        return rows
    starts = edges[:-1] - edges[0]
    sums = np.add.reduceat(rows, starts)
    # Later stages no longer see the rows' magnitudes, and could not tell a cancellation residue from a value.
    sums[np.abs(sums) <= MEAN_RELATIVE_ERROR * np.add.reduceat(np.abs(rows), starts)] = 0
    return (sums.T / np.diff(edges)).T
