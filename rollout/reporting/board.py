"""Writing for TensorBoard, without torch."""

import html
import os
import time
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary, SummaryMetadata
from tensorboard.compat.proto.tensor_pb2 import TensorProto

from .event_records import record, scalar_records

_BINS = 30
_LARGEST = float(np.finfo(np.float32).max)


class Board:
    """An event file in `folder`. Each value is on disk when its call returns; those not finite are left out."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        Path(folder).mkdir(parents=True, exist_ok=True)
        path = Path(folder, f"events.out.tfevents.{time.time_ns()}.optloom")
        self._file = path.open("wb", buffering=0)
        self._write(file_version="brain.Event:2")

    def scalar(self, tag: str, value: float, step: int) -> None:
        if abs(value) <= _LARGEST:
            self._value(step, tag=tag, simple_value=float(value))

    def curve(self, tag: str, values: ArrayLike, steps: ArrayLike) -> None:
        """A scalar for each step, from 0 on."""
        numbers = np.asarray(values, dtype=float)
        shown = np.abs(numbers) <= _LARGEST
        event = Event(wall_time=time.time(), summary=Summary(value=[Summary.Value(tag=tag, simple_value=0)]))
        self._file.write(scalar_records(event.SerializeToString(), numbers[shown], np.asarray(steps, np.int64)[shown]))

    def histogram(self, tag: str, values: ArrayLike, step: int = 0) -> None:
        numbers = np.asarray(values, dtype=float).ravel()
        numbers = numbers[np.abs(numbers) < 1e150]  # Their squares are summed.
        if not numbers.size:
            return
        low, high = numbers.min(), numbers.max()
        counts, edges = np.histogram(numbers, np.linspace(low, max(high, low + 1e-6 * max(abs(low), 1)), _BINS + 1))
        histogram = HistogramProto(
            min=low,
            max=high,
            num=numbers.size,
            sum=numbers.sum(),
            sum_squares=np.square(numbers).sum(),
            bucket_limit=edges[1:].tolist(),
            bucket=counts.tolist(),
        )
        self._value(step, tag=tag, histo=histogram)

    def text(self, tag: str, text: str, step: int = 0) -> None:
        """Shown as it stands, in a fixed-width block: neither Markdown nor HTML in it takes effect."""
        block = f"<pre>{html.escape(text, quote=False)}</pre>".encode(errors="replace")
        metadata = SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name="text"))
        self._value(step, tag=tag, metadata=metadata, tensor=TensorProto(dtype="DT_STRING", string_val=[block]))

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _value(self, step: int, **fields: Any) -> None:
        self._write(step=int(step), summary=Summary(value=[Summary.Value(**fields)]))

    def _write(self, **fields: Any) -> None:
        self._file.write(record(Event(wall_time=time.time(), **fields).SerializeToString()))
