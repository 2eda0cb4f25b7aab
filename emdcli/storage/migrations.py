"""Reading format 1, which stored module paths and derived checkpoint names from `repr`.

The strings here describe released files, and must never change.
"""

import hashlib
from collections.abc import Iterable, Sequence
from typing import Any

lazy from emdcli.runtime.checkpoint_store import CheckpointStore
lazy from emdcli.runtime.random_streams import RandomStream

FORMAT_1_IDS = {
    "emdcli.certify.audit.Audit": "audit",
    "emdcli.certify.bnb.BranchAndBound": "bnb",
    "emdcli.certify.worst_case.WorstCase": "global",
    "emdcli.certify.gradient.Gradient": "gradient",
    "emdcli.certify.milp.Milp": "milp",
    "emdcli.certify.pac.Pac": "pac",
    "emdcli.domains.adx.domain.AdExchange": "adx",
    "emdcli.domains.command.Command": "command",
    "emdcli.domains.fpa.FirstPrice": "fpa",
    "emdcli.domains.multi_item.MultiItem": "multi_item",
    "emdcli.domains.table.Table": "table",
    "emdcli.games.equilibria.alpharank.AlphaRank": "alpharank",
    "emdcli.games.equilibria.correlated.Cce": "cce",
    "emdcli.games.equilibria.correlated.Ce": "ce",
    "emdcli.games.equilibria.mixed.Mixed": "mixed",
    "emdcli.games.equilibria.nash.Nash": "nash",
    "emdcli.games.equilibria.scc.Scc": "scc",
    "emdcli.games.equilibria.sink.Sink": "sink",
    "emdcli.search.sequential.adaptive.AdaptiveSearch": "adaptive",
    "emdcli.search.ama.AmaSearch": "ama",
    "emdcli.search.certifiable.CertifiableSearch": "certifiable",
    "emdcli.search.exhaustive.Exhaustive": "exhaustive",
    "emdcli.search.fixed.Fixed": "fixed",
    "emdcli.search.sequential.gp.GaussianSearch": "gp",
    "emdcli.search.load.Load": "load",
    "emdcli.search.lp.LinearProgram": "lp",
    "emdcli.search.menu.MenuSearch": "menu",
    "emdcli.search.proportionnet.ProportionNetSearch": "proportionnet",
    "emdcli.search.sequential.base.RandomSearch": "random",
    "emdcli.search.regretnet.RegretNetSearch": "regretnet",
    "emdcli.search.regretnet_paper.PaperSearch": "regretnet_paper",
    "emdcli.search.sinkhorn.SinkhornSearch": "sinkhorn",
    "emdcli.search.sequential.stock.StockSearch": "skopt",
    "emdcli.core.values.csv.source.Csv": "csv",
    "emdcli.core.values.discrete.Discrete": "discrete",
    "emdcli.core.values.scipy.Scipy": "scipy",
    "emdcli.core.values.uniform.Uniform": "uniform",
    "emdcli.domains.prisoners_dilemma.PrisonersDilemma": "prisoners_dilemma",
}
FORMAT_1_SAMPLE_COUNTS = {"audit": 1000, "bnb": 1000, "gradient": 1000, "global": 200, "milp": 20}
FORMAT_1_CERTIFIER_KEYS = (
    "samples",
    "revenue_samples",
    "seed",
    "profiles",
    "delta",
    "candidates",
    "starts",
    "steps",
    "gap",
    "seconds",
    "boxes",
    "rate",
)


def migrate_component(node: dict[str, Any]) -> dict[str, Any]:
    """Return a component's config with a format-1 `_target_` replaced by the component's `_id_`."""
    if (component_id := FORMAT_1_IDS.get(str(node.get("_target_")))) is None:
        return node
    node = {"_id_": component_id} | {key: value for key, value in node.items() if key != "_target_"}
    if component_id == "load" and node.get("model", {}).get("_target_"):
        node.setdefault("scale_bids", True)
    # Format 1 stored the default count, and ignored the count beside `profiles`; null now means both.
    default_count = FORMAT_1_SAMPLE_COUNTS.get(component_id)
    if default_count and (node.get("profiles") or node.get("samples") == default_count):
        node["samples"] = None
    if default_count:
        node.setdefault("equilibrium", True)
    return node


def get_format_1_sampling_name(designs: object, stream: RandomStream, sample_count: int) -> str:
    """Return the name of the snapshot of `sample_count` draws at `designs`, a θ or a pair of them."""
    stream_text = f"Stream(seed={stream.seed}, path={stream.path}, held_out={stream.held_out})"
    return hashlib.sha256(f"({designs!r}, {stream_text}, {sample_count})".encode()).hexdigest()[:20]


def encode_format_1_designs(recommendations: Iterable[Sequence[Any]], baseline: object) -> bytes:
    """Return the subject of a certification, from (trial, θ, measured objective) rows and the baseline θ."""
    rows = (
        f"Recommendation(trial={row[0]}, theta={row[1]!r}, measured={row[2]!r})" for row in recommendations
    )
    return f"([{', '.join(rows)}], {baseline!r})".encode()


def get_format_1_certification_name(subject: bytes, certifier: dict[str, Any]) -> str:
    """Return the checkpoint directory of certifying `subject` with the stored config `certifier`."""
    targets = (target for target, known_id in FORMAT_1_IDS.items() if known_id == certifier.get("_id_"))
    config = {"_target_": next(targets, certifier.get("_target_"))}
    config |= {key: value for key, value in certifier.items() if key in FORMAT_1_CERTIFIER_KEYS}
    if config.get("samples") is None:
        config["samples"] = FORMAT_1_SAMPLE_COUNTS.get(certifier.get("_id_", ""))
    return f"certify-{hashlib.sha256(subject + repr(config).encode()).hexdigest()[:12]}"


def read_format_1_ascent_gains(store: CheckpointStore) -> dict[int, list[float]]:
    """Return the regrets that a proof's gradient ascent found, by batch index."""
    return {record["batch"]: record["columns"]["empirical"] for record in store.read_records("ascent")}
