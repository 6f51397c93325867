"""The `spikeloop` command. Modules that need JAX are imported only by the command that uses them."""
