"""A run's log as a TensorBoard event file. The log is the record, so the file is made anew from it."""

import json
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType

from spikeloop._util.errors import import_needing
from spikeloop._util.files import naming
from spikeloop._util.types import Json

EVENT_FILE_NAME = "events.out.tfevents.{}.spikeloop"
"""TensorBoard reads a folder's files in the order of their names, so each is named after its time."""


def require_tensorboardx() -> ModuleType:
    return import_needing("tensorboardX", "tensorboardX", "tensorboard")


def event_files(folder: Path) -> list[Path]:
    """Those of other programs are not among them."""
    return list(folder.glob(EVENT_FILE_NAME.format("*")))


class EventFile:
    """tensorboardX's `SummaryWriter` would write in a thread, whose errors nobody hears."""

    def __init__(self, log: Path) -> None:
        """Begins a file beside the log, with the lines that are in it."""
        self._library = require_tensorboardx()
        self._path = log.with_name(EVENT_FILE_NAME.format(time.time_ns()))
        with naming(self._path):
            # tensorboardX would take a relative path that begins with `s3:` for a bucket's.
            self._records = self._library.RecordWriter(str(self._path.absolute()))
        self._write(file_version="brain.Event:2")
        # A TensorBoard that is already running then forgets what it has read of an earlier file.
        self._write(step=0, session_log={"status": "START"})
        with log.open(encoding="utf-8") as lines:
            for line in lines:
                self.add(json.loads(line))

    def add(self, metrics: Mapping[str, Json]) -> None:
        values = [
            {"tag": tag, "simple_value": number}
            for name, value in metrics.items()
            if name != "update"
            for tag, number in _scalars(name, value)
        ]
        self._write(step=metrics["update"], summary={"value": values})

    def flush(self) -> None:
        with naming(self._path):
            self._records.flush()

    def close(self) -> None:
        with naming(self._path):
            self._records.close()

    def _write(self, **fields: Json) -> None:
        event = self._library.proto.event_pb2.Event(wall_time=time.time(), **fields)
        with naming(self._path):
            self._records.write(event.SerializeToString())


def _scalars(tag: str, value: Json) -> Iterator[tuple[str, float]]:
    """A list has a number for each layer. What is not finite is None in the log, and gets no point."""
    if isinstance(value, list):
        value = {f"layer_{number}": each for number, each in enumerate(value, start=1)}
    if isinstance(value, Mapping):
        for name, each in value.items():
            yield from _scalars(f"{tag}/{name}", each)
    elif value is not None:
        yield tag, value
