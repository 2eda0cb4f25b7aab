"""`mechanism.npz`: the weights, and a JSON `spec` from which the mechanism is rebuilt.

Nothing is unpickled, and a file alone never causes an import from outside this package.
"""

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray

from emdcli.mechanisms.auction_setting import AuctionShape
from emdcli.mechanisms.base import Mechanism
from emdcli.mechanisms.demand import validate_demand
from emdcli.runtime.errors import InputError, require_input
from emdcli.runtime.imports import import_object
from emdcli.storage.component_ids import decode_component, encode_component
from emdcli.storage.files import open_atomic_file
from emdcli.storage.run_directory import FORMAT, READABLE_FORMATS
from emdcli.values.uniform import UniformValues

ARCHITECTURES = {
    "certifiable": "emdcli.mechanisms.certifiable.CertifiableNetwork",
    "custom": "emdcli.mechanisms.neural.module_adapter.ModuleAdapter",
    "regretnet": "emdcli.mechanisms.neural.regretnet.RegretNet",
    "regretnet_paper": "emdcli.mechanisms.neural.regretnet_paper.PaperRegretNet",
    "sinkhorn": "emdcli.mechanisms.neural.sinkhorn.SinkhornNetwork",
    "ama": "emdcli.mechanisms.truthful.ama.AffineMaximiser",
    "assignment": "emdcli.mechanisms.truthful.assignment.AssignmentAuction",
    "tariff": "emdcli.mechanisms.truthful.tariff.TariffAuction",
    "lookup": "emdcli.mechanisms.truthful.lookup.LookupMechanism",
}
"""The class of each stored architecture id. An id never changes."""
MAX_BYTES = 256 * 2**20
SETTING_KEYS = ("format", "architecture", "bidders", "items", "demand", "k", "low", "high", "values")
"""Every other key of `spec` is an option of the architecture."""

type Arrays = dict[str, NDArray[Any]]


def save_mechanism(
    mechanism: Mechanism, path: str | Path, values_config: Mapping[str, Any] | None = None
) -> None:
    """Write `mechanism` to `path` atomically, with the `values_config` that it was trained on.

    A user's class is stored by its qualified name. Data paths and absolute paths are omitted.
    """
    shape = mechanism.shape
    spec = {
        "format": FORMAT,
        "architecture": mechanism.architecture,
        "bidders": shape.bidder_count,
        "items": shape.item_count,
        "demand": shape.demand,
        "k": shape.k,
        "low": shape.low.tolist(),
        "high": shape.high.tolist(),
        **({"values": encode_component("values", _mask_data_path(values_config))} if values_config else {}),
        **mechanism.options,
    }
    for section in spec.keys() & {"values", "model"}:
        spec[section] = {key: value for key, value in spec[section].items() if not _is_absolute_path(value)}
    weights = {name: tensor.detach().cpu().numpy() for name, tensor in mechanism.state_dict().items()}
    with open_atomic_file(Path(path)) as file:
        np.savez(file, allow_pickle=False, spec=json.dumps(spec), **weights)


def read_mechanism(
    path: str | Path, model: Mapping[str, Any] | type[torch.nn.Module] | None = None
) -> Mechanism:
    """Return the mechanism at `path`, in evaluation mode and with frozen weights.

    Args:
        model: required for a user's network, and refused otherwise. It is the class, or a mapping with the
            class or its import path as `_target_`, and keyword arguments that override the stored ones.

    Raises:
        InputError: the file is unreadable, invalid or too large, or `model` does not match it.
    """
    if isinstance(model, type):
        model = {"_target_": model}
    with _translate_read_errors(path):
        arrays = _read_arrays(path)
        spec = _pop_spec(arrays)
        options = {key: value for key, value in spec.items() if key not in SETTING_KEYS}
        if "model" in options:
            require_input(
                model and model.get("_target_"),
                "it holds a user's own network; name its class with search.model._target_ or model=",
            )
            options["model"] |= model
        else:
            require_input(
                not model, "it holds one of emd's own architectures, so search.model would not be used"
            )
        architecture = _import_architecture(spec["architecture"])
        mechanism = architecture(_parse_shape(spec), **architecture.infer_options(arrays) | options)
        _set_weights(mechanism, arrays)
    return mechanism.eval().requires_grad_(False)


def has_bare_weights(path: str | Path) -> bool:
    """Return whether the file at `path` is a `state_dict` without a `spec`."""
    with _translate_read_errors(path):
        return "spec" not in _read_arrays(path)


def load_bare_weights(path: str | Path, module: torch.nn.Module) -> None:
    """Copy the arrays at `path` into `module`, or raise InputError if their names or shapes differ."""
    with _translate_read_errors(path):
        _set_weights(module, _read_arrays(path))


def read_saved_setting(path: str | Path) -> tuple[dict[str, Any], dict[str, Any] | None]:
    """Return the file's `domain` keys, and its `values` config or None if that is not built in."""
    uniform = {"_target_": f"{UniformValues.__module__}.{UniformValues.__name__}"} | asdict(UniformValues())
    if has_bare_weights(path):
        return {}, uniform
    with _translate_read_errors(path):
        spec = _pop_spec(_read_arrays(path))
        shape = _parse_shape(spec)
        k = shape.k if shape.demand_type.has_k_option else None
        domain = {"bidders": shape.bidder_count, "items": shape.item_count, "demand": shape.demand, "k": k}
        values = spec.get("values") or uniform | {
            bound_name: spec[bound_name] for bound_name in ("low", "high") if bound_name in spec
        }
        values = decode_component("values", values)
        return domain, _mask_data_path(values) if "_id_" in encode_component("values", values) else None


def _mask_data_path(values_config: Mapping[str, Any]) -> dict[str, Any]:
    """Mark `path` as a missing value, since a mechanism file is shared without its data."""
    return {key: "???" if key == "path" else value for key, value in values_config.items()}


def _is_absolute_path(value: object) -> bool:
    return isinstance(value, str) and Path(value).is_absolute()


def _set_weights(module: torch.nn.Module, arrays: Arrays) -> None:
    """Copy `arrays` into `module`, whose weights they must match in name and shape."""
    expected = module.state_dict()
    for name in sorted(expected.keys() | arrays.keys()):
        require_input(name in arrays, f"the array {name} is missing")
        require_input(name in expected, f"the array {name} is not a weight of this architecture")
        array, shape = arrays[name], tuple(expected[name].shape)
        require_input(
            array.shape == shape, f"the array {name} has shape {array.shape}, where {shape} is needed"
        )
        require_input(np.isfinite(array).all(), f"the array {name} holds NaN or an infinity")
    module.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})


@contextmanager
def _translate_read_errors(path: str | Path) -> Iterator[None]:
    """Convert read and parse errors to an InputError that names `path`."""
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(f"cannot load {path}: {getattr(error, 'strerror', None) or error}") from error
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"cannot load {path}: it is damaged or is not an .npz file ({error})") from error
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError, MemoryError) as error:
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(f"cannot load {path}: its contents are damaged or do not fit ({reason})") from error


def _read_arrays(path: str | Path) -> Arrays:
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        require_input(
            all(name.endswith(".npy") for name in archive.namelist()),
            "it is not an .npz file, and torch's own files are pickles, which emd never opens; "
            "save the weights with numpy.savez(path, **net.state_dict())",
        )
    require_input(size <= MAX_BYTES, f"it unpacks to {size >> 20:,} MiB; the limit is {MAX_BYTES >> 20} MiB")
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def _pop_spec(arrays: Arrays) -> dict[str, Any]:
    require_input(
        "spec" in arrays, "it has no `spec`; for a network's bare weights, give search.model._target_"
    )
    spec = json.loads(arrays.pop("spec").item())
    for key in ("format", "architecture", "bidders", "items"):
        require_input(key in spec, f"its spec lacks `{key}`")
    require_input(
        spec["format"] in READABLE_FORMATS,
        f"it has format {spec['format']!r}; this emd reads formats up to {FORMAT}",
    )
    return spec


def _parse_shape(spec: dict[str, Any]) -> AuctionShape:
    bidder_count, item_count, demand = spec["bidders"], spec["items"], spec.get("demand", "additive")
    k, good_count = validate_demand(bidder_count, item_count, demand, spec.get("k", 1))
    low, high = (
        np.broadcast_to(
            np.asarray(spec.get(bound_name, default), dtype=np.float64), (bidder_count, good_count)
        ).copy()
        for bound_name, default in (("low", 0.0), ("high", 1.0))
    )
    require_input(np.all(np.isfinite(high - low) & (low <= high)), "its range of bids is empty or not finite")
    return AuctionShape(bidder_count, item_count, demand, k, low, high)


def _import_architecture(name: str) -> type[Mechanism]:
    require_input(name in ARCHITECTURES, f"its architecture, {name!r}, is unknown to this emd")
    return cast(type[Mechanism], import_object(ARCHITECTURES[name]))
