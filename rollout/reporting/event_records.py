"""The records of a TensorBoard event file. TensorBoard's own writer spends 20 µs on the checksums of each scalar."""

from typing import TypeVar

import numpy as np
from tensorboard.compat.tensorflow_stub.pywrap_tensorflow import CRC_TABLE

from ...problems.arrays import Floats, Ints

Crc = TypeVar("Crc", int, Ints)

_ONES, _MASK = 0xFFFFFFFF, 0xA282EAD8
_TABLE = np.array(CRC_TABLE, np.int64)
_STEP_KEY = 0x10  # of an `Event`'s field 2, a varint


def _crc(data: bytes) -> int:
    """CRC-32C, before its final inversion."""
    crc = _ONES
    for byte in data:
        crc = CRC_TABLE[(crc ^ byte) & 0xFF] ^ (crc >> 8)
    return crc


def _masked(crc: Crc) -> Crc:
    """A checksum as it is stored."""
    crc = crc ^ _ONES
    return ((crc >> 15 | crc << 17) + _MASK) & _ONES


def _checked(data: bytes) -> bytes:
    return data + _masked(_crc(data)).to_bytes(4, "little")


def _head(size: int) -> bytes:
    return _checked(size.to_bytes(8, "little"))


def record(event: bytes) -> bytes:
    return _head(len(event)) + _checked(event)


def scalar_records(event: bytes, values: Floats, steps: Ints) -> bytes:
    """Copies of an event that has no step and ends in a 32-bit value, each with its own value and step.

    They are equally long, since the steps are padded, and differ only in their ends.
    """
    shared, width = event[:-4], max(-(-int(steps.max(initial=0)).bit_length() // 7), 1)
    head = np.frombuffer(_head(len(event) + 1 + width) + shared, np.uint8)
    rows = np.empty((len(values), len(head) + 5 + width + 4), np.uint8)
    rows[:, : len(head)], ends = head, rows[:, len(head) : -4]
    ends[:, :4], ends[:, 4] = values.astype("<f4")[:, None].view(np.uint8), _STEP_KEY
    ends[:, 5:] = steps[:, None] >> 7 * np.arange(width) & 0x7F
    ends[:, 5:-1] |= 0x80
    crc = np.full(len(values), _crc(shared))
    for column in ends.T:
        crc = _TABLE[(crc ^ column) & 0xFF] ^ (crc >> 8)
    rows[:, -4:] = _masked(crc).astype("<u4")[:, None].view(np.uint8)
    return rows.tobytes()
