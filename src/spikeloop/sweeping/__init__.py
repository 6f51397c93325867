"""Many runs of one world, over seeds and a grid of settings."""

from spikeloop.sweeping.outcomes import Outcome, Summary, Sweep
from spikeloop.sweeping.running import sweep

__all__ = ["Outcome", "Summary", "Sweep", "sweep"]
