"""Sweep tables name designs, gains and classes, and a registered section reaches every report."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from emdcli.reporting.comparison import write_comparison
from emdcli.reporting.comparison_tables import build_comparison_tables
from emdcli.reporting.estimates import format_estimate
from emdcli.reporting.markup import ReportTable
from emdcli.reporting.run_groups import group_runs
from emdcli.reporting.run_record import RunRecord
from emdcli.reporting.run_report import write_report
from emdcli.reporting.sections import registry
from emdcli.reporting.sections.base import ReportSection
from emdcli.storage.run_config import get_swept_settings
from emdcli.storage.run_directory import OutputDirectory, RunDirectory

RELEASED_RUN = Path(__file__).parents[1] / "format1" / "parameters"
GAIN = {"mean": 0.25, "low": 0.125, "high": 0.375}


def make_record(theta, seed=0, names=("reserve",), **summary):
    record = RunRecord(RunDirectory(RELEASED_RUN))
    record.read_table = lambda name: None
    record.config["seed"] = seed
    record.summary |= {"parameters": list(names), "theta": theta, "gain": GAIN} | summary
    return record


def test_comparison_row_names_design_gain_and_objective():
    (table,) = build_comparison_tables(group_runs([make_record([0.5], objective="welfare")]))
    assert table.rows[0]["design"] == "reserve = 0.5"
    assert table.rows[0]["gain"] == format_estimate(GAIN)
    assert "welfare" in table.header and "revenue" not in table.header


def test_designs_that_differ_by_seed_get_a_row_each():
    pooled, designs = build_comparison_tables(group_runs([make_record([0.5]), make_record([0.25], seed=1)]))
    assert "design" not in pooled.header
    assert [(row["seed"], row["reserve"]) for row in designs.rows] == [("0", "0.5"), ("1", "0.25")]


def test_parameter_name_does_not_overwrite_a_column():
    record = make_record([1, 2, 3, 4], names=("gain", "b", "c", "d"))
    (row,) = build_comparison_tables(group_runs([record]))[1].rows
    assert (row["gain"], row["θ: gain"], row["d"]) == (format_estimate(GAIN), "1", "4")


@pytest.mark.parametrize(
    ("targets", "expected"),
    [
        (["emdcli.domains.fpa.FirstPriceAuction", "games.Hill"], [None, "Hill"]),
        (["old.Hill", "new.Hill", "new.Valley"], ["old.Hill", "new.Hill", "Valley"]),
    ],
)
def test_swept_classes_are_named_without_target(targets, expected):
    configs = [
        {
            "domain": {"_target_": target},
            "origin": {"choices": {}, "given": [] if target.startswith("emdcli.") else ["domain._target_"]},
        }
        for target in targets
    ]
    assert get_swept_settings(configs) == [{"domain.class": name} for name in expected]


class FillRateSection(ReportSection):
    result_keys = ("fill_rate",)

    def build_facts(self, record):
        return {"Fill rate": str(record.summary["fill_rate"])}

    def build_tables(self, record):
        return [ReportTable("Reserves", [{"segment": "mobile"}])]

    def build_comparison_cells(self, group):
        return {"fill rate": str(group.first.summary["fill_rate"])}


def test_registered_section_reports_a_new_kind_of_run(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "SECTIONS", (*registry.SECTIONS, (FillRateSection(), {"example"})))
    run = RunDirectory(shutil.copytree(RELEASED_RUN, tmp_path / "run"))
    run.update_summary(kind="example", fill_rate=0.875)
    write_report(run)
    page = (run.path / "report.html").read_text()
    assert "<dt>Fill rate</dt><dd>0.875" in page and "<dt>Design" not in page
    assert "mobile" in (run.path / "table.md").read_text()

    summary = write_comparison(OutputDirectory(tmp_path), [run])
    assert summary.table.rows[0]["fill rate"] == "0.875"
    assert pd.read_csv(tmp_path / "results.csv")["fill_rate"].tolist() == [0.875]
