"""A linear-quadratic regulator for any world that can be linearised, to compare a controller with."""

from spikeloop.evaluation.lqr.model import NotLinearisable
from spikeloop.evaluation.lqr.regulator import score_lqr
from spikeloop.evaluation.lqr.riccati import optimal_gain

__all__ = ["NotLinearisable", "optimal_gain", "score_lqr"]
