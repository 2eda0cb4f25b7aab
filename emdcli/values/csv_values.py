"""`values=csv`: the keys of a user's file, and reading one of values. Bid logs are in `domains.bid_logs`."""

import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from emdcli.data.dialect import normalize_column_name
from emdcli.data.number_parsing import is_number
from emdcli.data.sources import FILE_COLUMN
from emdcli.data.split import get_fixed_permutation, split_held_out
from emdcli.data.table import MISSING_MARKERS, DataTable
from emdcli.data.totals import find_unlabelled_total
from emdcli.data.value_profiles import VALUE_COLUMN, parse_profile_values
from emdcli.runtime.arrays import Floats
from emdcli.runtime.errors import (
    require_at_least,
    require_choice,
    require_input,
    require_positive,
    require_probability,
)
from emdcli.values.base import ValueDistribution, ValueDistributionConfig
from emdcli.values.empirical import EmpiricalIidValues, EmpiricalProfiles

LOG_KINDS = ("second_price_bids", "ascending_bids", "first_price_bids")
LOG_KEYS = (
    "reserve", "segment_columns", "scale_column", "time_column", "includes_rejected_bids",
    "assume_independent", "skip_checks", "prebid_fields", "currency", "cpm_factor",
)  # fmt: skip
LOG_CHECKS = (
    "rounded_ids", "repeated_ids", "mixed_currencies", "winners_only", "reserve_units", "censored_winners",
)  # fmt: skip
PREBID_FIELDS = (
    "gptSlot", "adUnitCode", "mediaType", "size", "domain",
    "siteDomain", "pubDomain", "bundle", "channel", "country", "deviceType",
)  # fmt: skip
LOG_COLUMN = r"(.*[\W_])?(auction(id)?|bids?(amount|price)?)([\W_].*)?"
FREQUENCY_COLUMN = (
    r"counts?|cnt|freq|frequency|weights?|n|occurrences|anzahl|count_of_.+|"
    r"(n_|num_|no\.?_of_|number_of_)?(customers|buyers|bidders|people|respondents|responses|users|rows)|"
    r"(customer|buyer|respondent|response|user|row|value)_count|(sample|survey)_weight"
)
MAX_WEIGHTED_VALUES = 50_000_000


@dataclass(kw_only=True)
class CsvValues(ValueDistributionConfig):
    path: Any
    """A file, a directory of files or a DataFrame."""
    kind: str | None = None
    held_out: float = 0.5
    value_column: str = "value"
    auction_column: Any = "auction"
    """A column's name, or a list of the columns that together identify an auction."""
    bidder_column: str | None = "bidder"
    bid_column: str = "bid"
    reserve: Any = None
    """The reserve that was in force in a log: a number, or a column's name."""
    decimal_mark: str | None = None
    weight_column: Any = None
    """The column of each row's frequency. False ignores a column that appears to be one; None rejects it."""
    segment_columns: Any = None
    scale_column: str | None = None
    time_column: str | None = None
    includes_rejected_bids: bool = False
    assume_independent: bool = False
    skip_checks: Any = None
    prebid_fields: Any = None
    currency: str | None = None
    cpm_factor: float = 1.0

    def __post_init__(self) -> None:
        if self.kind is not None:
            require_choice("values.kind", self.kind, ("values", "profiles", *LOG_KINDS))
        require_probability("values.held_out", self.held_out)
        require_input(
            self.get_auction_columns() and all(isinstance(name, str) for name in self.get_auction_columns()),
            f"values.auction_column must be a column's name or a list of them; got {self.auction_column}",
        )
        if self.weight_column is not None and self.weight_column is not False:
            require_input(
                isinstance(self.weight_column, str),
                f"values.weight_column must be a column's name, false or null; got {self.weight_column}",
            )
            require_input(
                self.kind not in LOG_KINDS, "values.weight_column is for values.kind=values or profiles"
            )
        self._validate_log_keys()

    def build_distribution(self, bidder_count: int, item_count: int) -> ValueDistribution:
        require_input(self.kind not in LOG_KINDS, "a bid log holds single-item auctions; use domain=fpa")
        table = self.open_table(
            f"{VALUE_COLUMN}|{build_column_pattern(self.value_column, *self._get_log_columns())}"
        )
        if self.kind is None:
            log_columns = table.find_columns(
                f"{LOG_COLUMN}|{build_column_pattern(*self.get_auction_columns(), self.bid_column)}"
            )
            require_input(
                not log_columns,
                f"{table.path} looks like a bid log (it has {', '.join(map(repr, log_columns))}), and bids "
                f"need not be values; set values.kind to {', '.join(LOG_KINDS)}, values or profiles",
            )
        if self.kind == "profiles" or (self.kind is None and table.find_columns(VALUE_COLUMN)):
            profiles = parse_profile_values(table, bidder_count, item_count)
            _reject_unlabelled_total(table, profiles.sum(axis=(1, 2)), table.find_columns(VALUE_COLUMN)[0])
            profiles = self._repeat_rows(table, profiles, table.find_columns(VALUE_COLUMN))
            return self._split_profiles(EmpiricalProfiles, profiles, table.path, len(profiles))
        return self._read_iid_values(table, bidder_count, item_count)

    def open_table(self, known: str, text: str = "") -> DataTable:
        """Open `path`. The patterns `known` and `text` are those of `DataTable`."""
        return DataTable(self.path, known, text, self.decimal_mark, "values.decimal_mark")

    def _repeat_rows(self, table: DataTable, values: Floats, value_columns: list[str]) -> Floats:
        """Repeat each row of `values` as often as `weight_column` says."""
        if self.weight_column is None:
            for name in table.find_columns(FREQUENCY_COLUMN):
                if name in value_columns:
                    continue
                labels = table.read_column(name).drop_nulls().unique()
                require_input(
                    all(label in (1, "1") for label in labels) or not all(is_number(str(x)) for x in labels),
                    f"{table.path} has a column {name!r}, which may count how often each row occurs; set "
                    f"values.weight_column={name} if it does, or values.weight_column=false to ignore it",
                )
        if not self.weight_column:
            return values
        column = table.get_column_index(self.weight_column, "values.weight_column")
        counts = table.read_numbers(column, low=0)
        table.raise_for_rows(
            counts % 1 != 0, column, "is not an integer; values.weight_column counts observations"
        )
        value_count = counts.sum() * values[0].size
        require_input(
            value_count <= MAX_WEIGHTED_VALUES,
            f"values.weight_column gives {value_count:,.0f} values; the limit is {MAX_WEIGHTED_VALUES:,}",
        )
        return np.repeat(values, counts.astype(np.int64), axis=0)

    def _read_iid_values(self, table: DataTable, bidder_count: int, item_count: int) -> EmpiricalProfiles:
        is_single_column = self.value_column == CsvValues.value_column and _is_single_value_column(table)
        column = 0 if is_single_column else table.get_column_index(self.value_column, "values.value_column")
        values = table.read_numbers(column, low=0)
        _reject_unlabelled_total(table, values, column)
        values = self._repeat_rows(table, values, [table.columns[column]])
        profiles = len(values) // (bidder_count * item_count)
        used_values = values[get_fixed_permutation(len(values))[: profiles * bidder_count * item_count]]
        distribution = self._split_profiles(
            EmpiricalIidValues,
            used_values.reshape(profiles, bidder_count, item_count),
            table.path,
            len(values),
        )
        if unused_count := len(values) - len(used_values):
            distribution.caveats += (
                f"{unused_count:,} of the rows, picked at random, did not fill an auction.",
            )
        return distribution

    def _split_profiles(
        self, kind: type[EmpiricalProfiles], profiles: Floats, source_name: str, rows: int
    ) -> EmpiricalProfiles:
        require_input(
            len(profiles) > 1,
            f"{source_name} has too few rows ({rows:,}) for one auction to search on and one to hold out",
        )
        training, held_out = split_held_out(len(profiles), self.held_out)
        distribution = kind(profiles[training], profiles[held_out], self.cap)
        distribution.caveats = (
            f"The file's {rows:,} rows make {len(training):,} auctions for the search and {len(held_out):,} "
            "held out. Rows are taken to be independent draws from the population that will bid.",
        )
        return distribution

    def get_auction_columns(self) -> list[str]:
        return _convert_to_list(self.auction_column)

    def get_segment_columns(self) -> list[str]:
        return _convert_to_list(self.segment_columns)

    def _get_log_columns(self) -> tuple[str | None, ...]:
        return *self.get_auction_columns(), self.bidder_column, self.bid_column

    def _validate_log_keys(self) -> None:
        for key in LOG_KEYS:
            require_input(
                self.kind in LOG_KINDS or getattr(self, key) in (getattr(CsvValues, key), []),
                f"values.{key} is for values.kind={' or '.join(LOG_KINDS)}",
            )
        require_input(
            isinstance(self.reserve, int | float | str | None),
            f"values.reserve must be a number or a column's name; got {self.reserve}",
        )
        if isinstance(self.reserve, int | float):
            require_at_least("values.reserve", self.reserve, 0)
        names = [normalize_column_name(name) for name in self.get_segment_columns() if isinstance(name, str)]
        require_input(
            len(set(names) - {"reserve", "bidder", "action", "multiple_of"})
            == len(self.get_segment_columns()),
            "values.segment_columns must list distinct column names, other than the columns reserve, bidder, "
            f"action and multiple_of of reserves.csv; got {self.segment_columns}",
        )
        require_input(
            isinstance(self.prebid_fields, dict | None),
            "values.prebid_fields must map segment columns to fields, such as {slot:adUnitCode}",
        )
        for column, field in (self.prebid_fields or {}).items():
            require_input(
                normalize_column_name(str(column)) in names,
                f"values.prebid_fields names {column!r}, which is not in values.segment_columns",
            )
            require_choice(f"values.prebid_fields.{column}", field, PREBID_FIELDS)
        require_input(
            self.currency is None or re.fullmatch("[A-Z]{3}", self.currency),
            f"values.currency must be an ISO 4217 code, such as EUR; got {self.currency!r}",
        )
        require_positive("values.cpm_factor", self.cpm_factor)
        require_input(
            not self.includes_rejected_bids or self.kind == "second_price_bids",
            "values.includes_rejected_bids is for values.kind=second_price_bids, where every bid is a value",
        )
        self.skip_checks = _convert_to_list(self.skip_checks)
        for check in self.skip_checks:
            require_choice("an entry of values.skip_checks", check, LOG_CHECKS)


def _convert_to_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [] if value is None else [value]


def build_column_pattern(*names: str | None) -> str:
    """Return a pattern that matches these column names, with or without `_id`."""
    return "|".join(f"{re.escape(normalize_column_name(name))}(_?id)?" for name in names if name)


def _is_single_value_column(table: DataTable) -> bool:
    """Whether the table is one column whose header, if any, cannot be a malformed first value."""
    name, *others = table.columns
    others = [other for other in others if other != FILE_COLUMN]
    is_malformed = name and (not name[0].isalpha() or name.upper() in MISSING_MARKERS)
    return not (others or table.has_title or is_malformed)


def _reject_unlabelled_total(table: DataTable, values: Floats, column: str | int) -> None:
    for start, stop in pairwise(table.partition_offsets.tolist()):
        index = find_unlabelled_total(values[start:stop])
        if index is not None:
            problem = "the row is the sum of all others, like a row of totals; delete it"
            raise table.make_cell_error(start + index, column, problem)
