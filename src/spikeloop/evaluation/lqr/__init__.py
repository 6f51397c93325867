"""A linear-quadratic regulator for any world that can be linearised, to compare a controller with."""

from spikeloop.evaluation.lqr.model import NotLinearisable
from spikeloop.evaluation.lqr.regulator import score_lqr
from spikeloop.evaluation.lqr.riccati import solve_riccati

__all__ = ["NotLinearisable", "score_lqr", "solve_riccati"]
