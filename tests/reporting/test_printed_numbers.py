"""Reports of auctions round each bound outward, and draw no row of a user's file."""

import shutil
from pathlib import Path

import pytest

from emdcli.reporting.comparison_tables import build_comparison_tables
from emdcli.reporting.figures.auction import draw_misreports
from emdcli.reporting.figures.figure_writer import FigureWriter
from emdcli.reporting.run_groups import group_runs
from emdcli.reporting.run_record import RunRecord
from emdcli.reporting.run_report import build_run_tables
from emdcli.reporting.terminal_summary import build_terminal_summary
from emdcli.storage.run_directory import RunDirectory


@pytest.fixture
def record(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "format1" / "auction", tmp_path / "run")
    return RunRecord(RunDirectory(tmp_path / "run"))


def render_texts(record):
    tables = build_run_tables(record)[0], build_comparison_tables(group_runs([record]))[0]
    return [build_terminal_summary(record).format_text(), *(table.format_text() for table in tables)]


def test_regret_bounds_round_up(record):
    record.summary["regret"] |= {"bound_mean": 0.123001, "bound_max": 0.456001}
    assert all("0.124" in text for text in render_texts(record))
    assert all("0.457" in text for text in render_texts(record)[:2])


def test_mean_regret_has_its_interval_if_the_summary_does(record):
    record.summary["regret"]["mean"] = 0.025
    assert all("0.0250" in text and "0.0250 [" not in text for text in render_texts(record))
    record.summary["regret"] |= {"low": 0.01239, "high": 0.04561}
    assert all("0.0250 [0.0123, 0.0457]" in text for text in render_texts(record))


@pytest.mark.parametrize(
    ("group", "key", "expected"),
    [("values", "path", False), ("certifier", "profiles", False), ("values", "cap", True)],
)
def test_misreports_are_drawn_only_for_generated_profiles(record, tmp_path, group, key, expected):
    two_item_table = record.read_table("regret").drop(columns="misreport_2")
    record.read_table = lambda name: two_item_table
    record.config[group][key] = "rows.csv"
    draw_misreports(FigureWriter(tmp_path), {"": record})
    assert (tmp_path / "misreports.png").exists() == expected


def test_intervals_without_derived_ranges_are_called_estimates(record):
    assert not any("guarantee" in text for text in render_texts(record)[1:])
    record.summary["ranges_derived"] = False
    assert all("estimates" in text for text in render_texts(record)[1:])
