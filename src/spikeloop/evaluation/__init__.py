"""Scoring controllers in closed loop."""

from spikeloop.evaluation.counting import operations
from spikeloop.evaluation.lesioning import lesion
from spikeloop.evaluation.scoring import evaluate
from spikeloop.evaluation.stressing import Point, stress

__all__ = ["Point", "evaluate", "lesion", "operations", "stress"]
