"""The container of controllers and checkpoints: safetensors with a JSON header, a version and a checksum."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import write_atomically

# One key, because safetensors orders several at random and equal files should have equal bytes.
METADATA_KEY = "spikeloop"


@dataclass(frozen=True)
class Format:
    """One kind of file, at the version that this release writes."""

    name: str
    version: int

    def write(
        self, path: Path, contents: Mapping[str, Any], tensors: Mapping[str, np.ndarray], *, overwrite: bool
    ) -> None:
        # safetensors writes a transposed view scrambled.
        tensors = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
        header = {"format": self.name, "version": self.version, "contents": contents}
        metadata = {METADATA_KEY: _canonical(header | {"sha256": _checksum(header, tensors)})}
        write_atomically(path, safetensors.numpy.save(dict(tensors), metadata), overwrite=overwrite)

    def read(self, path: Path) -> tuple[Any, dict[str, np.ndarray]]:
        """The contents and tensors, or an error that says why the file cannot be trusted."""
        try:
            with safetensors.safe_open(path, "numpy") as file:
                header = self._header(path, file.metadata() or {})
                names = file.keys()
                tensors = {name: file.get_tensor(name) for name in names}
        except (safetensors.SafetensorError, TypeError) as error:
            raise SpikeloopError(f"{path} {self._diagnose(path)} ({error}).") from None
        if header.pop("sha256", None) != _checksum(header, tensors):
            raise SpikeloopError(f"{path} has been altered or damaged: its checksum does not match.")
        return header["contents"], tensors

    def wrote(self, path: Path) -> bool:
        """Whether a file of this kind is there."""
        try:
            return path.is_file() and bool(self.read(path))
        except (SpikeloopError, OSError):
            return False

    def _header(self, path: Path, metadata: Mapping[str, str]) -> dict[str, Any]:
        if METADATA_KEY not in metadata:
            raise SpikeloopError(f"{path} is not a spikeloop {self.name}: another program wrote it.")
        try:
            header = json.loads(metadata[METADATA_KEY])
            name, version, _ = header["format"], int(header["version"]), header["contents"]
        except (ValueError, KeyError, TypeError):
            raise SpikeloopError(f"{path} has been altered or damaged: its header is unreadable.") from None
        if name != self.name:
            raise SpikeloopError(f"{path} is a spikeloop {name}, not a {self.name}.")
        if version > self.version:
            raise SpikeloopError(
                f"{path} is from a newer spikeloop: it has format version {version}, and this one reads up "
                f"to {self.version}. Upgrade spikeloop."
            )
        return header

    def _diagnose(self, path: Path) -> str:
        """Tell a broken file of ours from a foreign one, by how it begins."""
        ours = f'{{"__metadata__":{{"{METADATA_KEY}"'.encode()
        with path.open("rb") as file:
            beginning = file.read(8 + len(ours))
        if not beginning:
            return "is empty"
        if beginning[8:] and ours.startswith(beginning[8:]):
            return "is truncated or damaged"
        return f"is not a spikeloop {self.name}"


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _checksum(header: Mapping[str, Any], tensors: Mapping[str, np.ndarray]) -> str:
    layout = {name: [tensor.dtype.name, tensor.shape] for name, tensor in tensors.items()}
    digest = hashlib.sha256(_canonical([header, layout]).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()
