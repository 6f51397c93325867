"""Many runs of one world, over seeds and a grid of settings."""

from spikeloop.training.sweep.outcomes import Outcome, Summary, Sweep
from spikeloop.training.sweep.running import sweep

__all__ = ["Outcome", "Summary", "Sweep", "sweep"]
