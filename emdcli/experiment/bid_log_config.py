"""Recognizing a config on a bid log, and choosing its default search."""

from collections.abc import Collection

from emdcli.experiment.components import instantiate_dataclass
from emdcli.storage.run_config import Config
lazy from emdcli.domains.bid_logs.domain_config import LogDomainConfig

RESERVE_SEARCH_KEYS = (
    "values.segment_columns", "values.prebid_fields", "domain.per_bidder_reserves",
    "search.max_rules", "search.action",
)  # fmt: skip
PARAMETER_SEARCH_KEYS = ("values.cap", "measure.epsilon", "measure.samples", "certifier.samples")


def has_bid_log(config: Config) -> bool:
    """Return whether `config` runs `domain=fpa` on a file whose `values.kind` is a kind of log."""
    values = config.get("values") or {}
    return (
        config["origin"]["choices"].get("domain") == "fpa"
        and str(values.get("_target_")).startswith("emdcli.")
        and str(values.get("kind")).endswith("_bids")
    )


def parse_log_domain(config: Config) -> LogDomainConfig:
    settings = {key: value for key, value in config["domain"].items() if key != "_target_"}
    return instantiate_dataclass("domain", LogDomainConfig, settings)


def list_parameter_search_keys(config: Config, given_keys: Collection[str]) -> list[str]:
    """Return the settings of `config` that `search=reserves` cannot honour."""
    keys = [key for key in PARAMETER_SEARCH_KEYS if key in given_keys]
    if config["domain"]["objective"] != "revenue":
        keys.append("domain.objective")
    if (certifier := config["origin"]["choices"].get("certifier")) != "pac":
        keys.append(f"certifier={certifier}")
    return keys


def is_reserve_search_default(config: Config, given_keys: Collection[str]) -> bool:
    """Return whether `config`, which names no search, gets `search=reserves`.

    A log does, unless a key that only `search=exhaustive` reads is the user's sole indication of a search.
    """
    if not has_bid_log(config):
        return False
    if any(key in given_keys for key in RESERVE_SEARCH_KEYS):
        return True
    groups = {key.partition(".")[0] for key in given_keys}
    return not (
        groups & {"search", "equilibrium", "limits", "trials"}
        or list_parameter_search_keys(config, given_keys)
    )
