"""The pipeline of a search over auctions: train or load a mechanism, then certify its revenue and regret."""

from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

lazy import torch

from emdcli.experiment.components import build_component, build_domain, require_protocol
from emdcli.experiment.pipelines.base import USER_CODE_STORE, Pipeline
from emdcli.experiment.user_objects import UserObjects
from emdcli.runtime.context import ExecutionContext
from emdcli.storage.run_config import Config
from emdcli.storage.run_directory import RunDirectory
from emdcli.storage.stage_result import StageResult
lazy from emdcli.certification.protocols import AuctionCertifier
lazy from emdcli.learning.protocols import AuctionSearch
lazy from emdcli.mechanisms.auction_setting import AuctionSetting
lazy from emdcli.mechanisms.neural.module_adapter import ModuleAdapter
lazy from emdcli.mechanisms.replay import save_forward_pass, verify_forward_pass
lazy from emdcli.mechanisms.serialization import save_mechanism
lazy from emdcli.reporting.figures.allocation_grid import compute_allocation_grid


@dataclass(frozen=True, kw_only=True)
class MechanismDescription(StageResult):
    parameter_count: int
    thread_count: int

    def to_summary(self) -> dict[str, Any]:
        return {"parameter_count": self.parameter_count, "threads": self.thread_count}


class AuctionPipeline(Pipeline):
    pipeline_id = "auction"
    unused_keys = ("equilibrium", "measure", "limits", "baseline", "trials")
    unused_reason = "learns an auction; use search=gp"

    def __init__(
        self, config: Config, objects: UserObjects, context: ExecutionContext, resources: ExitStack
    ) -> None:
        super().__init__(config, objects, context, resources)
        self.setting: AuctionSetting = build_domain(config, objects)
        self.search: AuctionSearch = build_component(config, "search", objects)
        self.certifier: AuctionCertifier | None = build_component(config, "certifier", objects)
        require_protocol(config, "domain", self.setting, AuctionSetting, "multi_item")
        require_protocol(config, "certifier", self.certifier, AuctionCertifier, "audit")
        _configure_torch(config["threads"], resources)
        self.mechanism = self.search.build_mechanism(self.setting, context)
        if self.certifier is not None:
            self.certifier.check_mechanism(self.mechanism, self.setting)
        self._audited_regret: float | None = None

    def verify_checkpoints(self, context: ExecutionContext) -> None:
        if isinstance(self.mechanism, ModuleAdapter):
            verify_forward_pass(self.mechanism, context.store.create_substore(USER_CODE_STORE))

    def run_search(self, context: ExecutionContext, directory: RunDirectory) -> list[StageResult]:
        self.check_user_code(context)
        self._training = self.search.fit_mechanism(
            self.mechanism, self.setting, context.create_subcontext("search")
        )
        save_mechanism(self.mechanism, directory.path / "mechanism.npz", self.config.get("values"))
        has_two_items = self.setting.shape.item_count == 2
        description = MechanismDescription(
            parameter_count=sum(parameter.numel() for parameter in self.mechanism.parameters()),
            thread_count=self.config["threads"],
            tables={"allocation": compute_allocation_grid(self.mechanism)} if has_two_items else {},
        )
        return [description, self._training]

    def check_user_code(self, context: ExecutionContext) -> list[StageResult]:
        """Record the network's outputs. Repeated after training, since initial weights can hide an edit."""
        if isinstance(self.mechanism, ModuleAdapter):
            save_forward_pass(self.mechanism, context.store.create_substore(USER_CODE_STORE))
        return []

    def encode_subject(self) -> bytes:
        return b"".join(tensor.numpy().tobytes() for tensor in self.mechanism.state_dict().values())

    def run_certifier(self, context: ExecutionContext) -> StageResult:
        assert self.certifier is not None
        certificate = self.certifier.certify_mechanism(self.mechanism, self.setting, context)
        self._audited_regret = certificate.regret.mean
        return certificate

    def list_warnings(self) -> list[str]:
        return self._training.describe_missed_budget(self._audited_regret)


def _configure_torch(thread_count: int, resources: ExitStack) -> None:
    """Give torch the state of a new process, with `thread_count` threads, until `resources` closes."""
    resources.callback(torch.set_num_threads, torch.get_num_threads())
    resources.callback(torch.set_default_dtype, torch.get_default_dtype())
    resources.enter_context(torch.random.fork_rng(devices=[]))
    resources.enter_context(torch.enable_grad())
    torch.set_num_threads(thread_count)
    torch.set_default_dtype(torch.float32)


PIPELINE_CLASS = AuctionPipeline
