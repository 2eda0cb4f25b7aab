from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

from emdcli.reporting.figures.curves import compute_running_max
from emdcli.reporting.markup import ReportTable
from emdcli.statistics.formatting import format_number, format_upper_bound


def test_curve_is_mean_running_maximum_over_trials():
    measurements = pd.DataFrame(
        {"trial": [0, 0, 0, 1, 1], "step": [1, 2, 3, 1, 2], "revenue": [1, 3, 2, 5, 4]}
    )
    curve = compute_running_max([measurements])
    assert list(curve["revenue"]) == [3, 4, 4]
    assert (curve["low"][0], curve["high"][0]) == pytest.approx(
        stats.ttest_1samp([1, 5], 0).confidence_interval()
    )


def test_cells_are_escaped():
    table = ReportTable("t", [{"a|b": "\\input{x} 5% <b> $y$ \x1b[2J\nz"}])
    assert r"\textbackslash{}input\{x\} 5\% \textless{}b\textgreater{} \$y\$" in table.format_latex()
    assert table.format_markdown().splitlines()[0] == r"| a\|b |"
    assert r"\<b\>" in table.format_markdown()
    assert "\x1b" not in table.format_text()
    assert len(table.format_text().splitlines()) == 2


def test_user_names_are_escaped_in_page_and_figures(emd):
    names = "\"domain.strategies=['<script>x</script>','=$\\frac{$']\""
    game = f"domain=custom domain._target_=tests.experiment.example_simulators.Hill {names}"
    emd(f"run {game} search=fixed search.theta=[0.3] measure.samples=50 'label=<i>$\\bad$' out=run")
    page = Path("run/report.html").read_text()
    assert "<script>" not in page and "<i>" not in page
    assert "&lt;script&gt;" in page
    assert "http" not in page.replace("http-equiv", "").split("base64")[0]
    assert "\n=" not in Path("run/profiles.csv").read_text()
    assert Path("run/graph.pdf").exists()


def test_comparison_pools_and_pairs_seeds_and_reports_mismatches(emd):
    overrides = "search=random measure.samples=200 certifier.samples=2000 workers=1"
    emd(f"run -m {overrides} search.budget=1,8 seed=0,1 out=sweep")
    revenues = pd.read_csv("sweep/results.csv").pivot(index="seed", columns="search.budget", values="revenue")
    _, _, first, second, *_ = Path("sweep/table.md").read_text().splitlines()
    assert f"{format_number(revenues[1].mean())} ± {format_number(revenues[1].std(), 2)}" in first
    assert f"| {format_number((revenues[8] - revenues[1]).mean(), 2)} \\[" in second
    printed = emd("report sweep").out
    assert "differ in" not in printed
    assert all(theta in printed for theta in pd.read_csv("sweep/results.csv", dtype=str)["theta_0"])

    emd(f"run {overrides} search.budget=2 domain.bidders=3 certifier.seed=1 out=other")
    printed = emd("report sweep other out=both").out
    assert "differ in domain" in printed
    assert "differ in their audit" in printed
    assert len(pd.read_csv("both/results.csv")) == 5


def test_pooled_revenue_shows_the_sampling_error_that_its_repeats_share(emd):
    overrides = "search=fixed search.theta=[0.5] measure.bound=hoeffding workers=1"
    printed = emd(f"run -m {overrides} measure.epsilon=0.1,0.2 seed=0,1 out=sweep").out
    run = pd.read_csv("sweep/results.csv").iloc[0]
    margin = format_upper_bound(run["revenue_high"] - run["revenue"], 2)
    assert f"{format_number(run['revenue'])} ± 0 | {margin} |" in Path("sweep/table.md").read_text()
    assert "differ in their audit" in printed


def test_sweep_tables_include_truthful_baselines(emd):
    overrides = "search.steps=5 certifier.samples=4 certifier.revenue_samples=100 workers=1"
    emd(f"run -m setting=1x2 search=menu {overrides} seed=0,1 out=sweep")
    for name in ("table.md", "table.tex"):
        assert "Bundled Myerson" in Path("sweep", name).read_text()


@pytest.mark.filterwarnings("error:constrained_layout")
def test_long_labels_do_not_collapse_the_layout(emd):

    for label in ("a" * 250, "b" * 250):
        emd(f"run search=random search.budget=2 measure.samples=50 workers=1 label={label} out={label[0]}")
    emd("report a b out=both")
    assert Path("both/curve.png").exists()
