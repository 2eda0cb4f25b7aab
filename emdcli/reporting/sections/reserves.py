"""A bid log's recommendation, its cost to buyers, and where its gain comes from."""

from typing import Any

lazy import pandas as pd

from emdcli.reporting.estimates import format_estimate, format_mean_and_std
from emdcli.reporting.markup import ReportTable
from emdcli.reporting.run_groups import RunGroup
from emdcli.reporting.run_record import RunRecord
from emdcli.reporting.sections.base import ReportSection
from emdcli.statistics.formatting import format_exact, format_interval, format_number
lazy from emdcli.reporting.figures.figure_writer import FigureWriter
lazy from emdcli.reporting.figures.reserves import draw_contributions, draw_sensitivity

MAX_SEGMENT_ROWS = 25
PRICING_RULES = {
    "second-price": "the highest bid wins and pays the second-highest or the reserve",
    "ascending": "the last bidder wins and pays its last bid",
    "first-price": "the highest bid wins and is the price",
}


class ReserveSection(ReportSection):
    result_keys = ("recommendation", "logged_revenue", "fill_rate")

    def build_facts(self, record: RunRecord) -> dict[str, str]:
        summary, is_changed = record.summary, _is_changed(record)
        gain_key = "gain_over_logged" if "gain_over_logged" in summary else "gain"
        facts = _describe_log(summary["log"]) | {
            "Recommendation": _describe_policy(record) if is_changed else "keep today's reserves",
            "Revenue today": f"{format_estimate(summary['logged_revenue'])} per held-out auction",
        }
        if is_changed:
            share = record.get_value(f"{gain_key}.mean") / (summary["logged_revenue"]["mean"] or float("nan"))
            facts |= {
                "Revenue": format_estimate(summary["revenue"]),
                "Gain": format_estimate(summary[gain_key]) + (f", or {share:+.1%}" if share > 0 else ""),
                "Fill rate": f"{summary['fill_rate']['mean']:.1%}, "
                f"from {summary['logged_fill_rate']['mean']:.1%}",
                "Buyers' surplus": f"{format_number(summary['buyer_surplus']['mean'])}, "
                f"from {format_number(summary['logged_buyer_surplus']['mean'])}",
            }
            if worst_case := record.get_value("candidate.worst_case_gain"):
                facts["Worst case"] = f"{format_estimate(worst_case)}, if no bidder bids more than in the log"
        elif gain := record.get_value("candidate.gain"):
            facts["Best candidate"] = f"{_describe_policy(record)}; gain {format_estimate(gain)}"
        if "baseline" in summary:
            facts["Baseline"] = (
                f"{format_estimate(summary['baseline']['revenue'])} at reserve = "
                f"{format_exact(summary['baseline']['theta'][0])}; gain over it "
                f"{format_estimate(summary['gain'])}"
            )
        facts["Model checks"] = ", ".join(
            f"{name} {check['status']}" for name, check in summary["model_checks"].items()
        )
        if is_changed:
            obstacle = summary["prebid_obstacle"]
            facts["Files"] = "reserves.csv" if obstacle else "reserves.csv, prebid_floors.json"
            facts["No Prebid file"] = obstacle or ""
        return facts

    def build_tables(self, record: RunRecord) -> list[ReportTable]:
        tables = [_build_outcome_table(record)]
        if checks := record.summary["model_checks"]:
            rows = [
                {"check": name, "result": check["status"], "evidence": check["detail"]}
                for name, check in checks.items()
            ]
            tables.append(ReportTable("Model checks", rows))
        if (segments := record.read_table("segments")) is not None and len(segments) > 1:
            tables.append(_build_segment_table(record, segments))
        return tables

    def draw_figures(self, writer: FigureWriter, record: RunRecord) -> None:
        subject = "recommended" if _is_changed(record) else "rejected candidate's"
        if (segments := record.read_table("segments")) is not None and len(segments) > 1:
            draw_contributions(writer, segments, subject, record.get_value("log.scale_column"))
        if (sensitivity := record.read_table("sensitivity")) is not None:
            draw_sensitivity(writer, sensitivity, subject)

    def build_comparison_cells(self, group: RunGroup) -> dict[str, str]:
        gains, changed_count = group.collect_values("gain.mean"), sum(map(_is_changed, group.records))
        if len(gains) > 1:
            gain, recommendation = format_mean_and_std(gains, 4), f"change in {changed_count} of {len(gains)}"
        else:
            rule_count = group.first.get_value("candidate.rules")
            gain = format_estimate(group.first.get_value("gain"))
            recommendation = _format_count(rule_count, "rule") if changed_count else "keep"
        fill_rate = group.collect_values("fill_rate.mean").mean()
        return {"gain": gain, "fill rate": f"{fill_rate:.1%}", "recommendation": recommendation}


def _is_changed(record: RunRecord) -> bool:
    return bool(record.summary["recommendation"] == "change_reserves")


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _describe_log(log: dict[str, Any]) -> dict[str, str]:
    low, high = (format_number(reserve) for reserve in log["reserve_range"])
    unit = f" × {log['scale_column']}" if log["scale_column"] else ""
    source = f"from {log['reserve_source']}" if log["reserve_source"] else "assumed, as the log names none"
    size = f"{log['auctions']:,} auctions, {log['bids']:,} bids" + (
        f" in {log['currency']}" if log["currency"] else ""
    )
    if unit:
        size += f", mean price {format_number(log['mean_scaled_revenue'])}{unit}"
    if log["segment_columns"]:
        size += f", {_format_count(log['segments'], 'segment')} by {' and '.join(log['segment_columns'])}"
    return {
        "Auction": f"{log['format']}: {PRICING_RULES[log['format']]}",
        "Log": size,
        "Reserves today": f"{low if low == high else f'{low} to {high}'}{unit}, {source}",
    }


def _describe_policy(record: RunRecord) -> str:
    candidate, scale_column = record.summary["candidate"], record.get_value("log.scale_column")
    default = format_exact(candidate["default"]) + (f" × {scale_column}" if scale_column else "")
    if candidate["rules"] == 1:
        return (
            f"set the reserve to {default}"
            if candidate["action"] == "set"
            else f"raise reserves to at least {default}"
        )
    verb = "set reserves" if candidate["action"] == "set" else "raise reserves, never lowering one,"
    return f"{verb} by {candidate['rules']:,} rules; the default is {default}"


def _build_outcome_table(record: RunRecord) -> ReportTable:
    policies = {"today's": "logged_"} | ({"recommended": ""} if _is_changed(record) else {})
    headings = {"revenue": "revenue", "fill rate": "fill_rate", "buyers' surplus": "buyer_surplus"}
    rows = [
        {"reserves": name}
        | {heading: format_estimate(record.summary[prefix + key]) for heading, key in headings.items()}
        for name, prefix in policies.items()
    ]
    note = (
        f"Means over the {record.get_value('log.held_out_auctions'):,} held-out auctions, with intervals at "
        f"δ = {format_exact(record.summary['delta'])}. The fill rate is the share of logged auctions that "
        "sell. Buyers' surplus is the winner's value less its price."
    )
    return ReportTable("Outcome per auction", rows, [note])


def _build_segment_table(record: RunRecord, segments: pd.DataFrame) -> ReportTable:
    largest = segments.loc[segments["contribution"].abs().nlargest(MAX_SEGMENT_ROWS).index].sort_index()
    rows = [
        {
            " | ".join(record.get_value("log.segment_columns")): str(row["segment"]),
            "auctions": f"{row['auctions']:,}",
            "reserve today": format_number(row["logged_reserve"]),
            "new reserve": format_exact(row["reserve"]),
            "revenue today": format_number(row["logged_revenue"]),
            "gain": format_interval(row["gain"], row["gain_low"], row["gain_high"], 2)
            if pd.notna(row.get("gain_low"))
            else format_number(row["gain"], 2),
            "contribution": format_number(row["contribution"], 2),
            "fill rate": f"{row['logged_fill_rate']:.0%} to {row['fill_rate']:.0%}",
        }
        for row in largest.to_dict("records")
    ]
    note = (
        f"The {len(rows)} of {len(segments):,} held-out segments that change revenue most; segments.csv has "
        "all. Gain is per auction of the segment, and the contributions add up to the overall gain. Only "
        "that total is certified: dropping the segments that happened to lose here would void it."
    )
    title = "Gain by segment" if _is_changed(record) else "The rejected candidate's gain by segment"
    return ReportTable(title, rows, [note])
