"""The pipeline from a bid log to a table of reserves."""

import contextlib
from dataclasses import dataclass
from typing import Any

lazy import numpy as np

from emdcli.experiment.bid_log_config import has_bid_log, list_parameter_search_keys, parse_log_domain
from emdcli.experiment.components import build_component, instantiate_dataclass
from emdcli.experiment.pipelines.base import Pipeline
from emdcli.experiment.user_objects import UserObjects
from emdcli.runtime.context import ExecutionContext
from emdcli.runtime.errors import require_input
from emdcli.runtime.random_streams import RandomStream
from emdcli.storage.run_config import Config
from emdcli.storage.run_directory import RunDirectory
from emdcli.storage.stage_result import StageResult
lazy from emdcli.certification.reserves.certifier import POLICY_FILES, certify_policy
lazy from emdcli.domains.bid_logs.export import PrebidSchema
lazy from emdcli.domains.bid_logs.log import FORMAT_NAMES, SECOND_PRICE, BidLog
lazy from emdcli.domains.bid_logs.models.structural import require_contested_auctions
lazy from emdcli.domains.bid_logs.reader import read_bid_log
lazy from emdcli.games.design_space import DesignSpace, Parameter
lazy from emdcli.games.evaluation import EvaluationConfig
lazy from emdcli.search.reserves.search import ReserveSearch


@dataclass(frozen=True, kw_only=True)
class LogDescription(StageResult):
    log: BidLog

    def to_summary(self) -> dict[str, Any]:
        log, parts = self.log, (self.log.training, self.log.held_out)
        auction_count = sum(map(len, parts))
        reserves = np.concatenate([part.reserves / part.scales for part in parts])
        return {
            "objective": "revenue",
            "parameters": ["reserve"],
            "log": {
                "format": FORMAT_NAMES[log.kind],
                "auctions": auction_count,
                "held_out_auctions": len(log.held_out),
                "bids": sum(len(part.bids) for part in parts),
                "mean_revenue": float(
                    sum(log.get_logged_prices(part).sum() for part in parts) / auction_count
                ),
                "mean_scaled_revenue": float(
                    sum((log.get_logged_prices(part) / part.scales).sum() for part in parts) / auction_count
                ),
                "segment_columns": list(log.segments.columns),
                "segments": len(log.segments.leaves),
                "reserve_source": log.reserve_source,
                "reserve_range": [float(reserves.min()), float(reserves.max())],
                "scale_column": log.scale_column,
                "time_column": log.time_column,
                "currency": log.currency,
            },
        }


class ReservePipeline(Pipeline):
    """It has no checkpoints: a resumed run repeats the search, which is fast and deterministic."""

    pipeline_id = "reserves"
    unused_keys = ("device", "threads", "equilibrium", "limits", "trials")
    unused_reason = "reads a whole bid log once; use search=exhaustive"

    def __init__(
        self, config: Config, objects: UserObjects, context: ExecutionContext, resources: contextlib.ExitStack
    ) -> None:
        super().__init__(config, objects, context, resources)
        require_input(
            has_bid_log(config),
            "search=reserves needs a bid log: domain=fpa values=csv, with values.kind=second_price_bids, "
            "ascending_bids or first_price_bids",
        )
        keys = list_parameter_search_keys(config, config["origin"]["given"])
        require_input(not keys, f"{', '.join(keys)} would not be used: search=reserves {self.unused_reason}")
        self.search: ReserveSearch = build_component(config, "search", objects)
        self.certifier = build_component(config, "certifier", objects)
        self.settings: EvaluationConfig = instantiate_dataclass(
            "measure", EvaluationConfig, config["measure"]
        )
        self.domain, values = parse_log_domain(config), build_component(config, "values", objects)
        require_input(
            not self.domain.per_bidder_reserves or (values.kind == SECOND_PRICE and values.bidder_column),
            "on a bid log, domain.per_bidder_reserves needs values.kind=second_price_bids and "
            "values.bidder_column",
        )
        self._baseline = None
        if (theta := config["baseline"]["theta"]) is not None:
            space = DesignSpace((Parameter("baseline.theta", 0.0, 1.0, allowed=(0.0, float("inf"))),))
            self._baseline = [float(value) for value in space.validate_design("baseline.theta", theta)]
        self.log = read_bid_log(values)
        if self.log.kind != SECOND_PRICE:
            require_contested_auctions(self.log)
        self.schema = PrebidSchema.from_config(values, self.log, self.domain.per_bidder_reserves)

    def verify_checkpoints(self, context: ExecutionContext) -> None:
        """No user code runs."""

    def run_search(self, context: ExecutionContext, directory: RunDirectory) -> list[StageResult]:
        for name in POLICY_FILES:  # They must not outlive their certificate.
            (directory.path / name).unlink(missing_ok=True)
        rng = RandomStream(context.seed).take_slice(1).create_rng()
        self._policy = self.search.fit_policy(
            self.log, self.schema, rng, self.domain.per_bidder_reserves, self.domain.max_reserve
        )
        return [LogDescription(log=self.log, warnings=self.log.list_warnings())]

    def check_user_code(self, context: ExecutionContext) -> list[StageResult]:
        return []

    def encode_subject(self) -> bytes:
        return b"reserves"

    def run_certifier(self, context: ExecutionContext) -> StageResult:
        return certify_policy(
            self.log,
            self._policy,
            self.schema,
            RandomStream(self.config["certifier"]["seed"], held_out=True).take_slice(1).create_rng(),
            delta=self.settings.delta,
            bound=self.settings.bound,
            baseline_theta=self._baseline,
            has_bidder_reserves=self.domain.per_bidder_reserves,
        )


PIPELINE_CLASS = ReservePipeline
