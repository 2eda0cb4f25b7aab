"""The table of report sections. To extend the reports, add a `ReportSection` module and one row here."""

from collections.abc import Sequence

from emdcli.reporting.run_groups import RunGroup
from emdcli.reporting.run_record import RunRecord
from emdcli.reporting.sections.auction import AuctionSection
from emdcli.reporting.sections.base import ReportSection
from emdcli.reporting.sections.bid_functions import BidFunctionSection
from emdcli.reporting.sections.certified_regret import CertifiedRegretSection
from emdcli.reporting.sections.constraints import ConstraintSection
from emdcli.reporting.sections.design import DesignSection
from emdcli.reporting.sections.game import GameSection
from emdcli.reporting.sections.parameter_search import ParameterSearchSection
from emdcli.reporting.sections.reserves import ReserveSection
from emdcli.reporting.sections.truthful_rule import TruthfulRuleSection
from emdcli.reporting.sections.welfare import WelfareSection

SECTIONS: tuple[tuple[ReportSection, set[str]], ...] = (
    (DesignSection(), {"parameters"}),
    (ConstraintSection(), {"parameters"}),
    (BidFunctionSection(), {"parameters"}),
    (ParameterSearchSection(), {"parameters"}),
    (GameSection(), {"parameters"}),
    (AuctionSection(), {"auction"}),
    (WelfareSection(), {"auction"}),
    (TruthfulRuleSection(), {"auction"}),
    (CertifiedRegretSection(), {"auction"}),
    (ReserveSection(), {"reserves"}),
)
"""Each section in display order, with the kinds of run (`kind` in `summary.json`) that it applies to."""


def select_sections(record: RunRecord) -> list[ReportSection]:
    """Return the sections that apply to the kind of run that `record` declares."""
    return [section for section, kinds in SECTIONS if record.kind in kinds]


def assign_groups(groups: Sequence[RunGroup]) -> list[tuple[ReportSection, list[RunGroup]]]:
    """Return each section that applies to any of `groups`, with the groups that it applies to."""
    pairs = [
        (section, [group for group in groups if group.first.kind in kinds]) for section, kinds in SECTIONS
    ]
    return [(section, members) for section, members in pairs if members]


def list_result_keys() -> list[str]:
    """Return the keys of `summary.json` that the sections add to `results.csv`."""
    return [key for section, _ in SECTIONS for key in section.result_keys]
