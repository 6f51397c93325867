"""One trainer for every world."""

from spikeloop.training.trainer import Run, train

__all__ = ["Run", "train"]
