"""The guarantees and warnings about revenue in equilibrium, as sentences."""

from emdcli.certification.equilibrium_results import DOMINANT_STRATEGY, EquilibriumRevenue

DISABLED_REASON = "certifier.equilibrium=false"
CORRELATED_REASON = "the solvers need independent bidders, and these values may be correlated"


def describe_equilibrium(result: EquilibriumRevenue | None, omission_reason: str | None) -> list[str]:
    """Return what `result` shows and does not show, or why it was not measured."""
    if result is None:
        return [
            f"Revenue in equilibrium was not measured ({omission_reason}). "
            "Bidders who misreport may pay less than truthful ones."
        ]
    if result.method == DOMINANT_STRATEGY:
        return []
    subject = "Revenue in equilibrium" if result.is_converged else "Revenue under the solver's last bids"
    return [
        f"{subject} is an estimate ({result.method}, {result.sample_count:,} fresh profiles): "
        "its interval covers sampling error, and leaves out the solver's error. "
        "The utility loss covers only the deviations that an independent search tried, "
        "and equilibria that the solver did not reach may earn less."
    ]


def describe_nonconvergence(result: EquilibriumRevenue | None) -> list[str]:
    """Return a warning if the solve did not converge."""
    if result is None or result.is_converged:
        return []
    cause = (
        "its last stage changed the revenue by more than 0.2%"
        if result.has_small_loss
        else "a bidder's utility loss was not shown to be under 0.1% of its utility"
    )
    return [
        f"The equilibrium solver did not converge: {cause}. Its bids are not an equilibrium. "
        "Its budget grows with certifier.samples and certifier.revenue_samples, up to their defaults."
    ]
