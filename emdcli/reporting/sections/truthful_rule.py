"""The rule of a tariff or assignment auction, and one worked auction."""

from collections.abc import Collection

lazy import pandas as pd

from emdcli.reporting.markup import ReportTable
from emdcli.reporting.run_record import RunRecord
from emdcli.reporting.sections.base import ReportSection
from emdcli.statistics.formatting import format_number

MAX_ROWS = 32
MAX_LISTED_VALUES = 10
PAYMENT_RULE = (
    "A bidder pays its bids for the items that it wins, less (score − score without it) / its weight. The "
    "score without it is the highest score when its bids are the lowest allowed."
)
TARIFF_RULE = (
    "In each regime, an item goes to the bidder with the highest weight × (bid − reserve), unless that is "
    "negative. The regime's score is the sum of those terms less its fee, and the regime with the highest "
    "score decides the allocation. The first regime and the first bidder win a tie."
)
ASSIGNMENT_RULE = (
    "The auction selects the feasible assignment with the highest score, the sum of weight × (bid − reserve) "
    "over the items assigned."
)
MYERSON_RULE = (
    "A bid has the virtual value of the highest threshold that it reaches, and cannot win below the first. "
    "The highest virtual value wins the lot, the first bidder winning a tie, and the winner pays the lowest "
    "threshold that would have won."
)
RULE_DESCRIPTIONS = {
    "vcg": "VCG, a second-price auction of each item",
    "itemwise_myerson": "Myerson's auction of each item",
    "bundled_myerson": "Myerson's auction of all items as one lot, whose bid is the sum of the items' bids",
}


class TruthfulRuleSection(ReportSection):
    def build_facts(self, record: RunRecord) -> dict[str, str]:
        if record.read_table("assignment_reserves") is not None:
            return {"Rule": "VCG with reserves, in assignment_reserves.csv"}
        if not (summary := record.get_value("tariff")):
            return {}
        name = RULE_DESCRIPTIONS.get(summary["rule"])
        file_name = "virtual_values.csv" if record.read_table("tariffs") is None else "tariffs.csv"
        regimes = f"{summary['regime_count']} regime{'' if summary['regime_count'] == 1 else 's'}"
        return {"Rule": f"{name or f'a tariff affine maximiser with {regimes}'}, in {file_name}"}

    def build_tables(self, record: RunRecord) -> list[ReportTable]:
        builders = {
            "tariffs": _build_tariff_table,
            "virtual_values": _build_virtual_value_table,
            "assignment_reserves": _build_assignment_table,
            "worked_auction": _build_worked_auction_table,
        }
        tables = [
            build(table) for name, build in builders.items() if (table := record.read_table(name)) is not None
        ]
        if name := RULE_DESCRIPTIONS.get(record.get_value("tariff.rule")):
            tables[0].notes.insert(
                0, f"This is {name}. No trained tariff was better on the validation profiles."
            )
        return tables


def _build_tariff_table(tariffs: pd.DataFrame) -> ReportTable:
    weights = tariffs.groupby("bidder")["weight"].first()
    rows = []
    for regime, table in tariffs[tariffs["regime"] < MAX_ROWS].groupby("regime"):
        row = {"regime": str(regime), "fee": format_number(table["fee"].iloc[0])}
        if len(weights) > MAX_LISTED_VALUES:
            row["reserves"] = _format_values(table["reserve"])
        else:
            for bidder, reserves in table.groupby("bidder")["reserve"]:
                row[f"reserves of bidder {bidder}"] = _format_values(reserves)
        rows.append(row)
    notes = [TARIFF_RULE, PAYMENT_RULE, f"The bidders' weights: {_format_values(weights)}."]
    return _create_rule_table(rows, notes, "tariffs", tariffs["regime"].nunique())


def _build_virtual_value_table(steps: pd.DataFrame) -> ReportTable:
    rows = [
        {
            "bidder": str(bidder),
            "lot": str(lot),
            "thresholds": _format_values(table["threshold"]),
            "virtual values": _format_values(table["virtual_value"]),
        }
        for (bidder, lot), table in steps.groupby(["bidder", "lot"], sort=False)
    ]
    return _create_rule_table(rows, [MYERSON_RULE], "virtual_values", len(rows))


def _build_assignment_table(reserves: pd.DataFrame) -> ReportTable:
    rows = [
        {
            "bidder": str(bidder),
            "weight": _format_values(table["weight"]),
            "reserves": _format_values(table["reserve"]),
        }
        for bidder, table in reserves.groupby("bidder", sort=False)
    ]
    return _create_rule_table(rows, [ASSIGNMENT_RULE, PAYMENT_RULE], "assignment_reserves", len(rows))


def _create_rule_table(
    rows: list[dict[str, str]], notes: list[str], name: str, row_count: int
) -> ReportTable:
    extent = (
        f"These are the first {MAX_ROWS} of {row_count:,} rows, rounded"
        if row_count > MAX_ROWS
        else "These numbers are rounded"
    )
    source = f"{extent}; a single number holds for every item. Deploy the rule from {name}.csv."
    return ReportTable("The auction's rule", rows[:MAX_ROWS], [*notes, source], is_exported=False)


def _build_worked_auction_table(auction: pd.DataFrame) -> ReportTable:
    has_regimes, rows = "regime" in auction, []
    for bidder, table in auction.groupby("bidder", sort=False):
        won, first = table[table["wins"]], table.iloc[0]
        rows.append(
            {
                "bidder": str(bidder),
                "bids": _format_values(table["bid"]),
                "reserves": _format_values(table["reserve"]) if has_regimes else "",
                "items won": ", ".join(map(str, won["item"])) or "none",
                "bids for those": format_number(won["bid"].sum()),
                "score without it": format_number(first["score_without_bidder"]) if has_regimes else "",
                "payment": format_number(first["payment"]),
            }
        )
    revenue = auction.groupby("bidder")["payment"].first().sum()
    notes = [
        f"Revenue is {format_number(revenue)} at these example bids, which worked_auction.csv lists in full."
    ]
    if has_regimes:
        first = auction.iloc[0]
        notes.insert(
            0,
            f"Regime {first['regime']}, whose fee is {format_number(first['fee'])}, has the highest score: "
            f"{format_number(first['score'])}.",
        )
    return ReportTable("A worked auction", rows, notes, is_exported=False)


def _format_values(values: Collection[float]) -> str:
    """Format one number if all are equal, else a list if it is short, else the range."""
    if len(set(values)) == 1:
        return format_number(max(values))
    if len(values) <= MAX_LISTED_VALUES:
        return ", ".join(map(format_number, values))
    return f"{format_number(min(values))} to {format_number(max(values))}"
