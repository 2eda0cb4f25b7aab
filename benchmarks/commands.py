"""Wall time of the most common commands."""

import tempfile
from pathlib import Path

from benchmarks.harness import Metric, record_metrics
from benchmarks.timing import time_command

MAIN_COMMAND = "run domain=adx search=gp_m"
TARGETS = {
    "--help": 0.5,
    "list": 0.5,
    "run domain=fpa": 4,
    MAIN_COMMAND: 10,
    "run domain=adx search=fixed search.theta=[0.8,0.8,0.8,0.8,0.8,0.8,0.8,0.8] equilibrium=nash": 5,
}
EXPERIMENT_TARGETS = {"run experiment=uai19_fig3": 60, "run experiment=uai19_fig4": 600}


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        first = time_command(MAIN_COMMAND, directory, NUMBA_CACHE_DIR=str(directory / "cache"))
        metrics = [Metric(f"emd {MAIN_COMMAND}, compilation included", first.seconds, "s", maximum=45)]
        time_command(MAIN_COMMAND, directory)
        for line, target in TARGETS.items():
            median = sorted(time_command(line, directory) for _ in range(3))[1]
            detail = f"{median.megabytes:.0f} MB"
            metrics.append(Metric(f"emd {line}", median.seconds, "s", maximum=target, detail=detail))
        for line, target in EXPERIMENT_TARGETS.items():
            metrics.append(Metric(f"emd {line}", time_command(line, directory).seconds, "s", maximum=target))
    method = (
        "Wall time from start to exit, report included: the median of three runs, or one for compilation "
        "and for the paper's figures, which run at full size."
    )
    record_metrics("commands", "Common commands", method, metrics)


if __name__ == "__main__":
    main()
