"""A `ReservePolicy` as `reserves.csv` and as Prebid's floors file (schema version 2)."""

import csv
import io
import json
import re
from dataclasses import dataclass
from decimal import Decimal

from emdcli.data.dialect import normalize_column_name
from emdcli.domains.bid_logs.log import BidLog
from emdcli.domains.bid_logs.policy import SET, ReservePolicy
from emdcli.domains.bid_logs.segments import WILDCARD, Segment
from emdcli.statistics.formatting import format_exact
from emdcli.storage.run_directory import FORMULA_START
from emdcli.values.csv_values import PREBID_FIELDS, CsvValues

PREBID_MAX_RULE_COUNT = 1000
PREBID_MAX_BYTES = 100_000
PREBID_DECIMAL_COUNT = 4
"""Prebid rounds a floor up to this many decimals."""
DELIMITERS = "|^~;"
LABEL_PATTERNS = {
    "mediaType": r"banner|native|audio|video(-(instream|outstream))?",
    "size": r"\d+x\d+",
    "deviceType": r"desktop|phone|tablet",
}


def format_reserves_csv(policy: ReservePolicy, log: BidLog, has_bidder_column: bool) -> str:
    """Return one row per rule, most specific first, so that the first matching row applies."""
    rows = [(segment, bidder, reserve) for (segment, bidder), reserve in sorted(policy.bidder_rules.items())]
    segments = sorted(policy.segment_rules, key=lambda segment: (-len(segment), segment))
    rows += [(segment, WILDCARD, policy.segment_rules[segment]) for segment in segments]
    rows.append(((), WILDCARD, policy.default))
    constants = {"action": policy.action} | ({"multiple_of": log.scale_column} if log.scale_column else {})
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow([*log.segments.columns, *["bidder"] * has_bidder_column, "reserve", *constants])
    for segment, bidder, reserve in rows:
        labels = [*_pad_segment(segment, log.segments.depth), *[bidder] * has_bidder_column]
        escaped = [FORMULA_START.sub("'", label) for label in labels]
        writer.writerow([*escaped, format_exact(reserve), *constants.values()])
    return text.getvalue()


def _pad_segment(segment: Segment, depth: int) -> Segment:
    return segment + (WILDCARD,) * (depth - len(segment))


@dataclass(frozen=True)
class PrebidSchema:
    """How a log's segments map to a floors file."""

    fields: tuple[str, ...]
    delimiter: str
    currency: str
    cpm_factor: float
    obstacle: str | None
    """Why no policy on this log can be written as a floors file; None if one can."""

    @classmethod
    def from_config(cls, config: CsvValues, log: BidLog, has_bidder_reserves: bool) -> PrebidSchema:
        """Map each segment column to its entry of `values.prebid_fields`, or to the field of its own name."""
        known = {field.lower(): field for field in PREBID_FIELDS}
        given = {
            normalize_column_name(column): field for column, field in (config.prebid_fields or {}).items()
        }
        names = map(normalize_column_name, log.segments.columns)
        fields = tuple(given.get(name) or known.get(name.replace("_", ""), "") for name in names)
        labels = [set(column) - {WILDCARD} for column in zip(*log.segments.leaves, strict=True)]
        characters = set("".join(label for column in labels for label in column))
        delimiter = next((mark for mark in DELIMITERS if mark not in characters), "")
        obstacle = _find_label_obstacle(log.segments.columns, fields, labels)
        if not delimiter:
            obstacle = f"the segment labels contain every delimiter of {DELIMITERS}"
        if log.scale_column:
            obstacle = f"Prebid's floors cannot be multiples of the column {log.scale_column}"
        if has_bidder_reserves:
            obstacle = "Prebid's schema has no reserves per bidder"
        # The schema requires a field, even if the only rule is the wildcard.
        return cls(fields or ("mediaType",), delimiter, log.currency or "USD", config.cpm_factor, obstacle)

    def find_obstacle(self, policy: ReservePolicy) -> str | None:
        """Return why a floors file cannot hold exactly `policy`, or None if it can."""
        if self.obstacle:
            return self.obstacle
        if policy.action != SET:
            return (
                "Prebid sets floors, and this policy raises today's reserves, which vary within a segment; "
                "add the columns that determine them to values.segment_columns, or set search.action=set"
            )
        for reserve in (policy.default, *policy.segment_rules.values()):
            if self.convert_to_cpm(reserve).scaleb(PREBID_DECIMAL_COUNT) % 1:
                return (
                    f"Prebid rounds floors to {PREBID_DECIMAL_COUNT} decimals, which changes "
                    f"{format_exact(reserve)}; set values.cpm_factor=1000 if bids are per impression"
                )
        return None

    def convert_to_cpm(self, reserve: float) -> Decimal:
        return Decimal(repr(reserve)) * Decimal(repr(self.cpm_factor))

    def format_key(self, segment: Segment) -> str:
        return self.delimiter.join(_pad_segment(segment, len(self.fields)))

    def format_floors(self, policy: ReservePolicy) -> str:
        """Return the floors file of `policy`, for which `find_obstacle` must be None."""
        rules = {**dict(sorted(policy.segment_rules.items())), (): policy.default}
        group = {
            "modelWeight": 100,
            "modelVersion": "emd",
            "schema": {"fields": self.fields, "delimiter": self.delimiter},
            "values": {
                self.format_key(key): float(self.convert_to_cpm(value)) for key, value in rules.items()
            },
            "default": float(self.convert_to_cpm(policy.default)),
        }
        document = {"currency": self.currency, "floorsSchemaVersion": 2, "modelGroups": [group]}
        return json.dumps(document, indent=1, ensure_ascii=False) + "\n"

    def count_rule_bytes(self, segment: Segment) -> int:
        """Return an upper bound on the bytes that a rule adds to the file."""
        return len(json.dumps(self.format_key(segment), ensure_ascii=False).encode()) + 20


def _find_label_obstacle(
    columns: tuple[str, ...], fields: tuple[str, ...], labels: list[set[str]]
) -> str | None:
    for column, field, names in zip(columns, fields, labels, strict=True):
        if not field:
            return f"the column {column} is not a Prebid field; map it in values.prebid_fields"
        if len({name.lower() for name in names}) < len(names):
            return f"Prebid ignores case, and the column {column} has labels that differ only in case"
        pattern = LABEL_PATTERNS.get(field, ".*")
        if invalid := [name for name in sorted(names) if not re.fullmatch(pattern, name, re.I | re.S)]:
            return f"{invalid[0]!r} in the column {column} would never match the field {field}"
    return "two segment columns map to one Prebid field" if len(set(fields)) < len(fields) else None
