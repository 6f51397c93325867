"""How a run tells the outside what it is doing."""

import warnings

from spikeloop._util.types import PyTree


class Watcher:
    """Subclass this to follow a run. On its own it only passes troubles on as Python warnings."""

    def compiling(self) -> None:
        """The settings are accepted, and compiling begins."""

    def trying_windows(self) -> None:
        """Short runs with several windows begin."""

    def chose(self, message: str) -> None:
        """The trainer has measured something that the recipe left open."""

    def started(self, done: int, total: int) -> None:
        """Updates begin. `done` of them are behind a run that resumes."""

    def validating(self) -> None:
        """A validation begins."""

    def updated(self, metrics: dict[str, PyTree]) -> None:
        """An update is done. `metrics` is its line of `metrics.jsonl`."""

    def warned(self, message: str) -> None:
        """Something looks wrong, but the run goes on."""
        warnings.warn(message, stacklevel=4)

    def examining(self) -> None:
        """The final trials begin."""

    def failed(self, message: str) -> None:
        """The run has ended without learning."""
        warnings.warn(message, stacklevel=3)
