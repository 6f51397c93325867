"""Scoring controllers in closed loop."""

from spikeloop.evaluation.scoring import evaluate
from spikeloop.evaluation.stressing import Point, stress

__all__ = ["Point", "evaluate", "stress"]
