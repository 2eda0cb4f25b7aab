"""The Bayes-Nash equilibria of a sealed-bid auction: utility losses, the list of equilibria, and the bids."""

from emdcli.reporting.estimates import describe_intervals, format_estimate
from emdcli.reporting.markup import ReportTable
from emdcli.reporting.run_groups import RunGroup
from emdcli.reporting.run_record import RunRecord
from emdcli.reporting.sections.base import ReportSection
from emdcli.statistics.formatting import format_interval, format_number, format_percentage
lazy from emdcli.reporting.figures.bid_functions import draw_bid_functions
lazy from emdcli.reporting.figures.figure_writer import FigureWriter

LOSS_DIGITS = 2
LOSS_NOTE = (
    "A utility loss is the expected gain of the best deviation found. Its brackets cover only the sampling "
    "of held-out values, and are estimates."
)


class BidFunctionSection(ReportSection):
    result_keys = ("utility_loss",)

    def build_facts(self, record: RunRecord) -> dict[str, str]:
        if not (equilibria := record.get_value("equilibria")):
            return {}
        loss, best = record.summary["utility_loss"], equilibria[-1]
        bidder = max(loss["bidders"], key=lambda row: row["mean"])
        facts = {
            "Utility loss": f"{_format_loss(bidder)} for bidder {bidder['bidder']}, the largest; "
            f"its tolerance is {format_number(bidder['tolerance'], LOSS_DIGITS)}",
            "Equilibria": f"{len(equilibria)} found",
        }
        if len(equilibria) > 1:
            facts["Equilibria"] += (
                f"; the worst is shown, and the best gives {format_estimate(best['revenue'])}"
            )
        return facts

    def build_tables(self, record: RunRecord) -> list[ReportTable]:
        if not (equilibria := record.get_value("equilibria")):
            return []
        equilibrium_rows = [
            {
                "equilibrium": str(index),
                "method": row["method"].replace("_", " "),
                record.objective: format_estimate(row["revenue"]),
                "largest utility loss": _format_loss(row["utility_loss"]),
                "revenue change on the doubled grid": format_percentage(row["revenue_change"]),
            }
            for index, row in enumerate(equilibria)
        ]
        bidder_rows = [
            {
                "bidder": str(row["bidder"]),
                "utility loss": _format_loss(row),
                "tolerance": format_number(row["tolerance"], LOSS_DIGITS),
                "largest loss at one value": format_number(row["max"], LOSS_DIGITS),
                "mean utility": format_number(row["utility"], 3),
            }
            for row in record.summary["utility_loss"]["bidders"]
        ]
        note = f"{describe_intervals(record)}, for each row's {record.objective}. Equilibrium 0 is reported."
        return [
            ReportTable("Equilibria found at the chosen design", equilibrium_rows, [note]),
            ReportTable("Utility loss by bidder", bidder_rows, [LOSS_NOTE]),
        ]

    def draw_figures(self, writer: FigureWriter, record: RunRecord) -> None:
        if (table := record.read_table("bid_functions")) is not None:
            draw_bid_functions(writer, table)

    def build_comparison_cells(self, group: RunGroup) -> dict[str, str]:
        losses = [loss for record in group.records if (loss := record.get_value("utility_loss"))]
        return {"utility loss": _format_loss(max(losses, key=lambda loss: loss["mean"]))} if losses else {}


def _format_loss(loss: dict[str, float]) -> str:
    return format_interval(loss["mean"], loss["low"], loss["high"], LOSS_DIGITS)
