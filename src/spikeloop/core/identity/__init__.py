"""One answer to "is this the same world?", for checkpoints, sweeps, clusters and controllers."""

from spikeloop.core.identity.world_identity import WorldIdentity

__all__ = ["WorldIdentity"]
