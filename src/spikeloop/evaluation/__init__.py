"""Scoring controllers in closed loop."""

from spikeloop.evaluation.scoring import evaluate

__all__ = ["evaluate"]
