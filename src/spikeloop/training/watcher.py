"""How a run tells the outside what it is doing."""

import warnings

from spikeloop._util.types import Json


class Watcher:
    """Subclass this to follow a run. On its own it only passes troubles on as Python warnings."""

    def compiling(self) -> None:
        """The settings are accepted, and compiling begins."""

    def trying_windows(self) -> None:
        """Short runs with several windows begin."""

    def chose(self, message: str) -> None:
        """The trainer has measured something that the recipe left open.

        Args:
            message: What it chose, and why.
        """

    def started(self, done: int, total: int) -> None:
        """Updates begin.

        Args:
            done: How many are already behind a run that resumes.
            total: How many the run has.
        """

    def shortened(self, total: int) -> None:
        """The run has stopped improving, and will end early.

        Args:
            total: How many updates it now has.
        """

    def validating(self) -> None:
        """A validation begins."""

    def updated(self, metrics: dict[str, Json]) -> None:
        """An update is done.

        Args:
            metrics: Its line of `metrics.jsonl`.
        """

    def warned(self, message: str) -> None:
        """Something looks wrong, but the run goes on.

        Args:
            message: The trouble, and what to do about it.
        """
        warnings.warn(message, stacklevel=4)

    def examining(self) -> None:
        """The final trials begin."""

    def failed(self, message: str) -> None:
        """The run has ended without learning.

        Args:
            message: The reason.
        """
        warnings.warn(message, stacklevel=3)
