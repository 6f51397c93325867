"""One answer to "is this the same world?", for checkpoints, sweeps, clusters and controllers."""

from spikeloop.identity.world_identity import WorldIdentity

__all__ = ["WorldIdentity"]
