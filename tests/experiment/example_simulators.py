"""Simulators for tests of the command."""

import os
import time
from pathlib import Path
from typing import ClassVar

import numpy as np


class Hill:
    """Revenue peaks at x = 0.3. Every call fails by `failure_mode`, and logs its count to `log_path`."""

    parameters: ClassVar = {"x": (0.0, 1.0)}
    players = 2
    symmetric = True
    objective_range = utility_range = (-2.0, 2.0)

    def __init__(self, failure_mode=None, delay_seconds=0.0, log_path=None, strategies=("a", "b")):
        self.failure_mode, self.delay_seconds, self.log_path, self.strategies = (
            failure_mode,
            delay_seconds,
            log_path,
            strategies,
        )

    def simulate(self, theta, profile, rng, count):
        if self.failure_mode == "raise":
            raise RuntimeError("the market is closed")
        if self.failure_mode == "exit":
            os._exit(3)
        if self.log_path:
            with Path(self.log_path).open("a") as file:
                file.write(f"{count}\n")
        time.sleep(self.delay_seconds)
        noise = rng.uniform(-0.1, 0.1, (count, 3))
        is_second_strategy = np.array([name == self.strategies[1] for name in profile])
        return is_second_strategy + noise[:, :2], 1 - (theta["x"] - 0.3) ** 2 + noise[:, 2]
