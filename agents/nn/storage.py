"""Arrays with a record, in one safetensors file: written atomically, versioned, checksummed, unable to run code."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ...problems.atomic import write_atomically
from ...problems.errors import InputError

FORMAT_VERSION = 2
# Version 1 has no checksum. These of its matrices began as random draws, so damage shows as zeros or huge numbers.
_DRAWN_IN_VERSION_1 = {
    "policy": "designer/.*",
    "training checkpoint": "policy/designer/.*",
    "routing policy": ".*",
    "routing checkpoint": "weights/.*",
    "tree policy": "features|context|critic.hidden",
    "tree checkpoint": "weights/(features|context|critic.hidden)",
}
_MAX_ZEROS, _MAX_WEIGHT = 8, 1e9

Arrays = dict[str, NDArray[Any]]


def save_arrays(path: str | Path, arrays: Mapping[str, NDArray[Any]], record: Mapping[str, Any], kind: str) -> None:
    """`record` is anything that JSON holds; `kind` says what the file is, such as 'policy'."""
    header = {"kind": kind, "version": FORMAT_VERSION, "record": record}
    contiguous = {name: np.array(array, order="C") for name, array in arrays.items()}
    header["checksum"] = _checksum(header, contiguous)
    write_atomically(Path(path), save(contiguous, metadata={"optloom": json.dumps(header)}))


def load_arrays(path: str | Path, kind: str) -> tuple[Arrays, dict[str, Any]]:
    """The arrays and the record, exactly as they were saved, or an error."""
    if not Path(path).is_file():
        raise InputError(f"there is no {kind} file at {path}")
    try:
        with safe_open(path, framework="numpy") as file:
            header = json.loads((file.metadata() or {})["optloom"])
            found, version, record = header["kind"], int(header["version"]), dict(header["record"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{path} is damaged, or is not an optloom {kind} file") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, and this optloom reads {FORMAT_VERSION}: upgrade it")
    # Either sign of a checked file is enough, so damage to one of them does not switch the check off.
    checked = version != 1 or header.keys() != {"kind", "version", "record"}
    if checked and header.pop("checksum", None) != _checksum(header, arrays):
        raise InputError(f"{path} is damaged: its content does not match its checksum")
    if found != kind:
        raise InputError(f"{path} is a file of kind {found!r}, not {kind!r}")
    if not checked:
        _check_version_1(path, arrays, kind)
    return arrays, record


def _checksum(header: Mapping[str, Any], arrays: Arrays) -> str:
    names = sorted(arrays)
    layout = [(name, arrays[name].dtype.name, arrays[name].shape) for name in names]
    digest = hashlib.sha256(json.dumps([header, layout]).encode())
    for name in names:
        digest.update(arrays[name].astype(arrays[name].dtype.newbyteorder("<"), copy=False).tobytes())
    return digest.hexdigest()


def _check_version_1(path: str | Path, arrays: Arrays, kind: str) -> None:
    drawn = {name: array for name, array in arrays.items() if re.fullmatch(_DRAWN_IN_VERSION_1.get(kind, ""), name)}
    matrices = {name: array for name, array in drawn.items() if array.ndim == 2}
    if not any(map(np.any, matrices.values())) and any(map(np.any, drawn.values())):
        return  # A policy of biases alone. Damage would not have spared them, as they lie between the matrices.
    for name, array in matrices.items():
        if (array == 0).sum() > _MAX_ZEROS or not (np.abs(array) < _MAX_WEIGHT).all():
            raise InputError(f"{path} is damaged: {name} holds zeroed or huge weights")


def weights_digest(*weights: Arrays) -> str:
    """Stands for the weights in a run's settings."""
    return hashlib.sha256(b"".join(own[name].tobytes() for own in weights for name in sorted(own))).hexdigest()[:16]


def with_prefix(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under_prefix(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    return {name.removeprefix(f"{prefix}/"): array for name, array in arrays.items() if name.startswith(f"{prefix}/")}
