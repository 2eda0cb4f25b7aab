"""The pipeline of a search over a simulated game's parameters."""

import contextlib
import json
import math
import shutil
from dataclasses import dataclass, replace
from typing import Any, cast

from emdcli.experiment.bid_log_config import has_bid_log, parse_log_domain
from emdcli.experiment.components import (
    build_component,
    build_domain,
    instantiate_dataclass,
    require_protocol,
)
from emdcli.experiment.cost_estimate import JobCost
from emdcli.experiment.pipelines.base import USER_CODE_STORE, Pipeline, has_results
from emdcli.experiment.user_objects import UserObjects
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import EmdError, require_input
from emdcli.storage.component_ids import encode_component
from emdcli.storage.migrations import encode_format_1_designs
from emdcli.storage.run_config import Config
from emdcli.storage.run_directory import RunDirectory
from emdcli.storage.stage_result import StageResult, write_stage_files
lazy from emdcli.certification.protocols import DesignCertifier
lazy from emdcli.domains.bid_logs.game import build_log_game
lazy from emdcli.domains.external.checks import SimulatorChecks
lazy from emdcli.domains.external.custom import adapt_simulator
lazy from emdcli.domains.external.replay import BatchJournal
lazy from emdcli.domains.external.simulator import Simulator
lazy from emdcli.domains.sealed_bid import SealedBidAuction
lazy from emdcli.domains.sealed_bid_replay import record_rule, verify_rule
lazy from emdcli.games.constraints import ConstraintSet, parse_constraints
lazy from emdcli.games.evaluation import DesignEvaluator, EvaluationConfig
lazy from emdcli.games.simulated_game import RecordedGame
lazy from emdcli.search.baseline import count_baseline_samples, measure_baseline
lazy from emdcli.search.feasibility import VIOLATION_RANK
lazy from emdcli.search.history import MeasurementHistory
lazy from emdcli.search.protocols import Limits, ParameterSearch
lazy from emdcli.search.replay import verify_measurements

CERTIFIER_FRACTION = 0.25
"""The fraction of `limits.simulations` that goes to the certifier, unless its size is set."""


@dataclass(frozen=True, kw_only=True)
class GameDescription(StageResult):
    objective: str
    objective_range: tuple[float, float] | None
    parameter_names: list[str]

    def to_summary(self) -> dict[str, Any]:
        return {
            "objective_range": self.objective_range,
            "objective": self.objective,
            "parameters": self.parameter_names,
        }


@dataclass(frozen=True, kw_only=True)
class SimulatorCheckResult(StageResult):
    simulation_count: int

    def to_summary(self) -> dict[str, Any]:
        return {"check_simulations": self.simulation_count}


class ParameterPipeline(Pipeline):
    pipeline_id = "parameters"
    unused_keys = ("device", "threads")
    unused_reason = "trains no network; use search=regretnet"
    supports_constraints = True

    def __init__(
        self, config: Config, objects: UserObjects, context: ExecutionContext, resources: contextlib.ExitStack
    ) -> None:
        super().__init__(config, objects, context, resources)
        settings = instantiate_dataclass("measure", EvaluationConfig, config["measure"])
        self.limits: Limits = instantiate_dataclass("limits", Limits, config["limits"], reserved=0)
        if has_bid_log(config):
            game = build_log_game(build_component(config, "values", objects), parse_log_domain(config))
        else:
            game = build_domain(config, objects)
        # Only the config identifies a user's simulator, whose attributes may have any name.
        is_builtin = "_id_" in encode_component("domain", config["domain"])
        if not is_builtin or config["origin"]["choices"]["domain"] == "custom":
            game = adapt_simulator(game)
        constraints = parse_constraints(config.get("constraints"))
        if close_game := getattr(game, "close", None):
            resources.callback(close_game)
        self.search: ParameterSearch = build_component(config, "search", objects)
        self.certifier: DesignCertifier | None = build_component(config, "certifier", objects)
        require_protocol(config, "certifier", self.certifier, DesignCertifier, "pac")

        theta = config.get("baseline", {}).get("theta")
        self._baseline = None if theta is None else game.spec.space.validate_design("baseline.theta", theta)
        constraint_set = ConstraintSet(constraints, self._baseline)
        require_input(
            self._baseline is not None or not constraint_set.needs_baseline,
            "a min_baseline_ratio constraint needs baseline.theta, the design that the ratio refers to",
        )
        equilibrium = build_component(config, "equilibrium", objects)
        self.evaluator = DesignEvaluator(game, settings, equilibrium, constraint_set)
        self._baseline_sample_count = count_baseline_samples(self.evaluator, self.limits.simulations)
        self._baseline_cost = self._baseline_sample_count * len(self.evaluator.profiles)
        self._plan = self.evaluator.plan_sampling(self.search.count_designs(self.evaluator))
        self.evaluator.check_simulation_limit(
            self._plan.design_count * context.trial_count, self._plan.sample_count, "run fewer trials"
        )
        self._certifier_cost = self._check_cost = 0
        self._checks: SimulatorChecks | None = None
        if self.certifier is not None:
            self._reserve_certifier_simulations(self.certifier, context.trial_count)
        if isinstance(game, Simulator):
            self._reserve_check_simulations(game, context.trial_count)

    def _reserve_certifier_simulations(self, certifier: DesignCertifier, trial_count: int) -> None:
        limit, arguments = self.limits.simulations, (self.evaluator, trial_count, self._baseline is not None)
        if limit:
            self.certifier = certifier = certifier.limit_simulations(
                int(CERTIFIER_FRACTION * limit), *arguments
            )
        self._certifier_cost = certifier.count_simulations(*arguments)
        require_input(
            self._certifier_cost < (limit or math.inf),
            f"the certifier alone needs {self._certifier_cost:,} simulations; raise limits.simulations",
        )

    def _reserve_check_simulations(self, simulator: Simulator, trial_count: int) -> None:
        """The checks run after the search, and also before it if there are several designs."""
        limit = self.limits.simulations or math.inf
        simulation_count = int(min(self._plan.simulation_count * trial_count + self._certifier_cost, limit))
        self._checks = SimulatorChecks.plan(simulator, self.evaluator.profiles.rows, simulation_count)
        self._check_cost = self._checks.simulation_count * (2 if self._plan.design_count > 1 else 1)
        require_input(
            self._certifier_cost + self._check_cost < limit,
            f"the simulator checks need {self._check_cost:,} simulations and the certifier "
            f"{self._certifier_cost:,}; raise limits.simulations",
        )

    def estimate_cost(self, context: ExecutionContext) -> JobCost:
        plan = self._plan
        search_limit = (self.limits.simulations or math.inf) - self._certifier_cost - self._check_cost
        return JobCost(
            trial_count=context.trial_count,
            design_count=plan.design_count,
            sample_count=plan.sample_count,
            profile_count=plan.profile_count,
            search_simulation_count=int(
                min(plan.simulation_count * context.trial_count + self._baseline_cost, search_limit)
            ),
            baseline_simulation_count=self._baseline_cost,
            certifier_simulation_count=self._certifier_cost,
            check_simulation_count=self._check_cost,
            objective=self.evaluator.spec.objective,
            radius=plan.radius,
            epsilon=plan.epsilon,
            delta=self.evaluator.settings.delta,
        )

    def _get_rule_domain(self) -> SealedBidAuction | None:
        """Return the domain if it is a sealed-bid auction with the user's rule."""
        game = self.evaluator.game
        has_rule_key = "rule" in self.config["domain"]  # Other domains need not import the solver.
        is_custom = has_rule_key and isinstance(game, SealedBidAuction) and game.format_name == "custom"
        return cast(SealedBidAuction, game) if is_custom else None

    def verify_checkpoints(self, context: ExecutionContext) -> None:
        if domain := self._get_rule_domain():
            verify_rule(domain, context.store.create_substore(USER_CODE_STORE))
        if self._checks is None:
            return
        if journal := BatchJournal(self._checks.simulator, context.store.create_substore(USER_CODE_STORE)):
            batch_size = min(self._plan.sample_count, self.evaluator.sampler.chunk_size)
            journal.verify_batches(max(self._checks.simulation_count, self._plan.profile_count * batch_size))
        else:
            common_draws = getattr(self.search, "common_draws", None)
            verify_measurements(
                self.evaluator, context.store.create_substore("search"), common_draws, context
            )

    def run_search(self, context: ExecutionContext, directory: RunDirectory) -> list[StageResult]:
        if self._checks is not None:
            self._start_recording(self._checks, context)
        if domain := self._get_rule_domain():
            record_rule(domain, context.store.create_substore(USER_CODE_STORE))
        search_context = context.create_subcontext("search")
        evaluator, baseline_cost = measure_baseline(
            self.evaluator, self._baseline_sample_count, search_context
        )
        limits = replace(self.limits, reserved=self._certifier_cost + self._check_cost + baseline_cost)
        try:
            result = self.search.find_designs(evaluator, limits, search_context)
        except BaseException:
            with contextlib.suppress(EmdError):
                tables = MeasurementHistory(search_context.store).build_tables()
                write_stage_files(directory, StageResult(tables=tables))
            raise
        self._result = replace(result, simulation_count=result.simulation_count + baseline_cost)
        spec = self.evaluator.game.spec
        description = GameDescription(
            objective=spec.objective,
            objective_range=spec.objective_range,
            parameter_names=[parameter.name for parameter in spec.space.parameters],
        )
        results: list[StageResult] = [description, self._result]
        if isinstance(game := self.evaluator.game, RecordedGame):
            results.append(game.describe_records(self.evaluator.settings.delta))
        return results

    def _start_recording(self, checks: SimulatorChecks, context: ExecutionContext) -> None:
        store = context.store.create_substore(USER_CODE_STORE)
        is_verified = has_results(context.store) and (
            BatchJournal(checks.simulator, store)
            or MeasurementHistory(context.store.create_substore("search")).list_records()
        )
        if context.store.directory and not is_verified:
            # Nothing could be replayed, so the simulator may have changed: partial sums are recomputed.
            shutil.rmtree(context.store.directory, ignore_errors=True)
        BatchJournal(checks.simulator, store).start_recording()
        if self._plan.design_count > 1:
            checks.check_random_designs(context.create_subcontext(USER_CODE_STORE))

    def check_user_code(self, context: ExecutionContext) -> list[StageResult]:
        """Check the simulator's declarations at the recommended design and the baseline."""
        if self._checks is None:
            return []
        theta = self._result.best_recommendation.theta
        designs = [theta] if self._baseline is None else [theta, self._baseline]
        self._checks.check_designs(
            designs, context.create_subcontext(USER_CODE_STORE), "certify" if self.certifier else "search"
        )
        records = context.store.create_substore(USER_CODE_STORE).read_records("checks")
        return [SimulatorCheckResult(simulation_count=sum(record["simulations"] for record in records))]

    def list_warnings(self) -> list[str]:
        if self.certifier is not None or not self.evaluator.constraints:
            return []
        is_violated = self._result.best_recommendation.feasibility_rank <= VIOLATION_RANK
        estimate = "violates a constraint" if is_violated else "satisfies the constraints"
        return [f"The chosen design is not proved feasible. By the search's own estimate, it {estimate}."]

    def encode_subject(self) -> bytes:
        rows = [(row.trial, row.theta, row.measured_objective) for row in self._result.recommendations]
        return json.dumps([rows, self._baseline]).encode()

    def encode_format_1_subject(self) -> bytes:
        return encode_format_1_designs(self._result.recommendations, self._baseline)

    def run_certifier(self, context: ExecutionContext) -> StageResult:
        assert self.certifier is not None
        return self.certifier.certify_designs(
            self.evaluator, self._result.recommendations, self._baseline, context
        )


PIPELINE_CLASS = ParameterPipeline
