"""Arrays with a record, in one safetensors file: written atomically, versioned, and unable to run code."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ..problems.errors import InputError

FORMAT_VERSION = 1

Arrays = dict[str, NDArray[Any]]


def write_atomically(path: Path, content: bytes) -> None:
    """Readers find the old file or the new one, whatever happens in between."""
    draft = path.with_name(f".{path.name}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from error


def save_arrays(path: str | Path, arrays: Mapping[str, NDArray[Any]], record: Mapping[str, Any], kind: str) -> None:
    """`record` is anything that JSON holds; `kind` says what the file is, such as 'policy'."""
    header = json.dumps({"kind": kind, "version": FORMAT_VERSION, "record": record})
    contiguous = {name: np.array(array, order="C") for name, array in arrays.items()}
    write_atomically(Path(path), save(contiguous, metadata={"optloom": header}))


def load_arrays(path: str | Path, kind: str) -> tuple[Arrays, dict[str, Any]]:
    if not Path(path).is_file():
        raise InputError(f"there is no {kind} file at {path}")
    try:
        with safe_open(path, framework="numpy") as file:
            header = json.loads((file.metadata() or {})["optloom"])
            found, version, record = header["kind"], int(header["version"]), dict(header["record"])
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not an optloom {kind} file") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, and this optloom reads {FORMAT_VERSION}: upgrade it")
    if found != kind:
        raise InputError(f"{path} is a file of kind {found!r}, not {kind!r}")
    return arrays, record


def weights_digest(*weights: Arrays) -> str:
    """Stands for the weights in a run's settings."""
    return hashlib.sha256(b"".join(own[name].tobytes() for own in weights for name in sorted(own))).hexdigest()[:16]


def with_prefix(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under_prefix(prefix: str, arrays: Mapping[str, NDArray[Any]]) -> Arrays:
    return {name.removeprefix(f"{prefix}/"): array for name, array in arrays.items() if name.startswith(f"{prefix}/")}
