"""An episode's designs and its record of islands, as the bytes that a run stores: a line of JSON, then the arrays."""

import base64
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from ...agents.designer.record import CHOICE, Design
from ...agents.policy import Designer
from ...operators.engine.outcome import IslandRecord


def pack_designs(designs: Sequence[Design]) -> bytes:
    heads = [[design.pipeline, design.evaluations, len(design.inputs), len(design.steps)] for design in designs]
    arrays = (design.inputs.astype("<f4").tobytes() + design.steps.tobytes() for design in designs)
    return b"".join([json.dumps(heads).encode(), b"\n", *arrays]) if designs else b""


def read_designs(packed: bytes, tokens: Sequence[str]) -> list[Design]:
    head, _, body = packed.partition(b"\n")
    designs, offset = [], 0
    for pipeline, evaluations, features, length in json.loads(head or b"[]"):
        inputs = np.frombuffer(body, "<f4", features, offset)
        steps = np.frombuffer(body, CHOICE, length, offset + inputs.nbytes)
        offset += inputs.nbytes + steps.nbytes
        designs.append(Design(pipeline, evaluations, inputs, steps, tokens))
    return designs


def pack_islands(record: IslandRecord | None) -> bytes:
    if record is None:
        return b""
    spent = record.spent.astype(np.min_scalar_type(record.spent.max()).newbyteorder("<"))
    head = json.dumps([spent.dtype.str, spent.shape, [own.tolist() for own in record.restarts], record.texts])
    return b"".join([head.encode(), b"\n", spent.tobytes(), record.improvers.astype(np.int8).tobytes()])


def read_islands(packed: bytes) -> IslandRecord | None:
    if not packed:
        return None
    head, _, body = packed.partition(b"\n")
    dtype, (rows, columns), restarts, texts = json.loads(head)
    spent = np.frombuffer(body, dtype, rows * columns).reshape(rows, columns)
    improvers = np.frombuffer(body, np.int8, offset=spent.nbytes).astype(np.int64)
    return IslandRecord(
        improvers, spent.astype(np.int64), tuple(np.array(own, np.int64) for own in restarts), tuple(texts)
    )


def pack_designer(designer: Designer) -> dict[str, Any]:
    """For a run's header, so that its designs can be explained without the policy's file."""
    weights = base64.b64encode(save({name: np.ascontiguousarray(w) for name, w in designer.weights.items()})).decode()
    return {"tokens": designer.tokens, "features": designer.features, "scales": designer.scales, "weights": weights}


def read_designer(stored: dict[str, Any]) -> Designer:
    weights = load(base64.b64decode(stored["weights"]))
    return Designer(tuple(stored["tokens"]), tuple(stored["features"]), weights, stored["scales"])
