"""Short digests of values and of code, by which a run knows its problems and its solver."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import lru_cache, partial
from types import CodeType
from typing import Any

import numpy as np

BOX_DIGEST = "box "  # begins a function's digest. In run folders before format 3 that covered its code too
_LENGTH = 16


def bytes_digest(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(len(part).to_bytes(8) + part)
    return digest.hexdigest()[:_LENGTH]


@lru_cache(maxsize=1024)
def _code_digest(code: CodeType) -> str:
    return bytes_digest([code.co_code, value_digest((code.co_names, code.co_consts)).encode()])


def value_digest(value: Any) -> str:
    """Covers numbers, text, arrays, their containers and a function's own code; anything else counts by its class."""
    match value:
        case None | bool() | int() | float() | str() | bytes() | np.generic():
            return repr(value)
        case np.ndarray() if not value.dtype.hasobject:
            return bytes_digest([repr(value.shape).encode(), value.tobytes()])
        case tuple() | list():
            return bytes_digest(value_digest(item).encode() for item in value)
        case frozenset() | set():
            return value_digest(sorted(map(value_digest, value)))
        case Mapping():
            return value_digest(sorted(map(value_digest, value.items())))
        case CodeType():
            return _code_digest(value)
        case partial():
            return value_digest((value.func, value.args, value.keywords))
    code = getattr(value, "__code__", None) or getattr(type(value).__call__, "__code__", None)
    return _code_digest(code) if code else type(value).__qualname__


def class_digest(rules: type) -> str:
    """Of what the user's classes define; optloom's own go by its version."""
    own = [vars(base) for base in rules.__mro__[:-1] if base.__module__.partition(".")[0] != "optloom"]
    return value_digest(
        [
            {name: getattr(v, "__func__", v) for name, v in names.items() if name[:2] != "__" or callable(v)}
            for names in own
        ]
    )


def digests_differ(first: str, second: str) -> bool:
    """Of two problems. Digests that cover different things tell nothing."""
    return first != second and first.startswith(BOX_DIGEST) == second.startswith(BOX_DIGEST)
