"""Many runs of one world or of several, over seeds and a grid of settings."""

from spikeloop.training.sweep.outcomes import Comparison, Outcome, Summary, Sweep
from spikeloop.training.sweep.running import sweep

__all__ = ["Comparison", "Outcome", "Summary", "Sweep", "sweep"]
