"""Scoring controllers in closed loop."""

from spikeloop.evaluation.operation_counts import operations
from spikeloop.evaluation.robustness import Point, lesion, stress
from spikeloop.evaluation.scoring import evaluate

__all__ = ["Point", "evaluate", "lesion", "operations", "stress"]
