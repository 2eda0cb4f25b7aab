"""The interfaces of certifiers: one for parameter designs, one for auctions."""

from typing import Protocol, runtime_checkable

lazy from emdcli.certification.results import PacCertificate, RegretCertificate
lazy from emdcli.games.design_space import Recommendation, Theta
lazy from emdcli.games.evaluation import DesignEvaluator
lazy from emdcli.mechanisms.auction_setting import AuctionSetting
lazy from emdcli.mechanisms.base import Mechanism
lazy from emdcli.runtime.context import ExecutionContext


@runtime_checkable
class DesignCertifier(Protocol):
    def count_simulations(self, evaluator: DesignEvaluator, trial_count: int, has_baseline: bool) -> int:
        """Return the maximum simulation count, without simulating; raise `InputError` if it is infeasible."""

    def limit_simulations(
        self, simulation_count: int, evaluator: DesignEvaluator, trial_count: int, has_baseline: bool
    ) -> DesignCertifier:
        """Return a certifier that uses about `simulation_count` at most, unless the user set its size."""

    def certify_designs(
        self,
        evaluator: DesignEvaluator,
        recommendations: list[Recommendation],
        baseline: Theta | None,
        context: ExecutionContext,
    ) -> PacCertificate:
        """Measure each recommendation on held-out samples; the best also against `baseline`, if given."""


@runtime_checkable
class AuctionCertifier(Protocol):
    def check_mechanism(self, mechanism: Mechanism, setting: AuctionSetting) -> None:
        """Raise `InputError`, before training, if this certifier does not support `mechanism`."""

    def certify_mechanism(
        self, mechanism: Mechanism, setting: AuctionSetting, context: ExecutionContext
    ) -> RegretCertificate:
        """Measure revenue, regret, IR violation and unfairness on held-out profiles of `setting`."""
