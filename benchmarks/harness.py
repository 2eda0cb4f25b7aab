"""A benchmark metric with its target, and the JSON files that record the metrics."""

import json
import platform
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path

lazy import torch

RESULTS_DIRECTORY = Path(__file__).parent / "results"
REFERENCE_DATA = Path(__file__).parents[2] / "shared" / "data"
RECORDED_PACKAGES = ("numpy", "scipy", "numba", "torch")


@dataclass(frozen=True)
class Metric:
    """A measured value. Its target is the range from `minimum` to `maximum`; None is an open end."""

    name: str
    value: float
    unit: str = ""
    minimum: float | None = None
    maximum: float | None = None
    detail: str = ""
    """An interval, a regret or a peer's value that is shown beside `value`."""

    @property
    def is_target_met(self) -> bool:
        is_above_minimum = self.minimum is None or self.value >= self.minimum
        return is_above_minimum and (self.maximum is None or self.value <= self.maximum)


def read_metrics(name: str) -> list[Metric]:
    """Return the metrics in `results/NAME.json`, or none if it does not exist."""
    path = RESULTS_DIRECTORY / f"{name}.json"
    return [Metric(**record) for record in json.loads(path.read_bytes())["metrics"]] if path.exists() else []


def describe_device() -> str:
    """Return the name of the processor that `device=auto` trains on."""
    return f"one {torch.cuda.get_device_name()}" if torch.cuda.is_available() else "one CPU core"


def record_metrics(name: str, title: str, method: str, metrics: list[Metric]) -> None:
    """Print `metrics`, and write them with the software versions to `results/NAME.json`."""
    for metric in metrics:
        status = "" if metric.is_target_met else "  MISSED"
        print(f"{metric.name}: {metric.value:.4g} {metric.unit} {metric.detail}{status}")
    versions = [
        f"Python {platform.python_version()}",
        *(f"{package} {version(package)}" for package in RECORDED_PACKAGES),
    ]
    record = {
        "title": title,
        "method": method,
        "software": ", ".join(versions),
        "metrics": [asdict(metric) for metric in metrics],
    }
    RESULTS_DIRECTORY.mkdir(exist_ok=True)
    text = json.dumps(record, indent=1, ensure_ascii=False) + "\n"
    (RESULTS_DIRECTORY / f"{name}.json").write_text(text, "utf-8")
