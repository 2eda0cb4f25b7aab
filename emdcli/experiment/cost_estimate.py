"""The simulation cost of a run or a sweep, known before it starts."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class JobCost:
    """Upper bounds on one run's simulations. One simulation is one strategy profile on one draw.

    Attributes:
        trial_count: independent repeats of the search.
        design_count: measurements per trial.
        sample_count: draws per measurement.
        profile_count: strategy profiles per draw.
        search_simulation_count: the product of these four plus `baseline_simulation_count`, or less under
            `limits.simulations`.
        certifier_simulation_count: the certifier's simulations.
        check_simulation_count: the simulations that check a user's simulator.
        objective: the objective's name.
        radius: the half-width of each profile's interval; None if the domain declares no range.
        epsilon: `radius` as a fraction of the objective's range.
        delta: the probability that an interval fails.
        baseline_simulation_count: the search's measurement of the baseline, for a ratio constraint.
    """

    trial_count: int
    design_count: int
    sample_count: int
    profile_count: int
    search_simulation_count: int
    certifier_simulation_count: int
    check_simulation_count: int
    objective: str
    radius: float | None
    epsilon: float | None
    delta: float
    baseline_simulation_count: int = 0

    @property
    def simulation_count(self) -> int:
        """The sum over the search, the certifier and the checks."""
        return self.search_simulation_count + self.certifier_simulation_count + self.check_simulation_count

    def __str__(self) -> str:
        interval = (
            f"none that is proved, since the domain declares no range for {self.objective}"
            if self.radius is None
            else f"each profile's {self.objective} within ±{self.radius:.4g} (ε = {self.epsilon:.3g}), "
            f"with probability {1 - self.delta:g}; less if its variance is low"
        )
        factors = (self.trial_count, self.design_count, self.sample_count, self.profile_count)
        baseline = (
            f" + {self.baseline_simulation_count:,} (baseline)" if self.baseline_simulation_count else ""
        )
        lines = [
            f"Search    {' × '.join(f'{factor:,}' for factor in factors)} "
            f"(trials × designs × draws × profiles){baseline}: "
            f"at most {self.search_simulation_count:,} simulations",
            f"Certify   at most {self.certifier_simulation_count:,} simulations",
        ]
        if self.check_simulation_count:
            lines.append(f"Checks    at most {self.check_simulation_count:,} simulations")
        return "\n".join([*lines, f"Interval  {interval}"])


@dataclass(frozen=True)
class CostEstimate:
    """The cost of a run or a sweep. `str()` gives the text of `emd plan`.

    Attributes:
        jobs: each job's cost, by its swept settings, such as `search=gp seed=0`. A single run's key is empty.
    """

    jobs: Mapping[str, JobCost]

    @property
    def simulation_count(self) -> int:
        """An upper bound on the simulations of all jobs."""
        return sum(job.simulation_count for job in self.jobs.values())

    def __str__(self) -> str:
        if len(self.jobs) == 1:
            return str(*self.jobs.values())
        total = f"All {len(self.jobs)} jobs: at most {self.simulation_count:,} simulations"
        return "\n\n".join([*(f"{name}\n{job}" for name, job in self.jobs.items()), total])
