"""Revenue in equilibrium precedes revenue under truthful bids in every report."""

import json
from pathlib import Path

import pandas as pd

import emdcli


def assert_in_order(text, *labels):
    positions = [text.index(label) for label in labels]
    assert positions == sorted(positions)


def test_sweep_reports_revenue_in_equilibrium_first(emd):
    emd(
        "run -m setting=1x2 search=regretnet search.regret_budget=0.001,0.004 search.steps=2 "
        "search.hidden=[4] certifier.samples=4 certifier.revenue_samples=500 workers=1 "
        "hydra/launcher=basic out=sweep"
    )
    headings = ("revenue in equilibrium", "utility loss", "revenue under truthful bids")
    assert_in_order(Path("sweep/table.md").read_text(), *headings[:2], "best truthful auction", headings[2])
    results = pd.read_csv("sweep/results.csv")
    directory = Path("sweep", results["folder"][0])
    assert_in_order((directory / "table.md").read_text(), *headings)
    result = emdcli.load_run(directory)
    labels = ("Revenue in equilibrium", "Best truthful auction", "0.5492 (optimum)", "Revenue under truthful")
    assert_in_order(result.text, *labels)
    assert round(result.equilibrium_revenue.mean - results["equilibrium_revenue"][0], 9) == 0
    assert result.equilibrium_revenue.mean != result.revenue.mean

    summary = json.loads((directory / "summary.json").read_text())
    summary["equilibrium_revenue"]["converged"] = False
    (directory / "summary.json").write_text(json.dumps(summary))
    result = emdcli.load_run(directory)
    assert result.equilibrium_revenue is None and "not converged" in result.text
