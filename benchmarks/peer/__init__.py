"""Other tools, which the benchmarks time beside spikeloop. They run in an environment of their own."""
