"""The `spikeloop` command and its exit statuses. Only a command that needs JAX imports it."""

OK = 0
FAILED = 1
"""A run did not learn, or a check found a fault."""
BAD_INPUT = 2
CLUSTER_BROKE = 3
