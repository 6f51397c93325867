"""Watches the metrics for signs that a run is going nowhere."""

from collections.abc import Iterator, Sequence

MOST_SKIPPED_IN_A_ROW = 20
SILENT, SATURATED = 1e-3, 0.9


def layer_troubles(firing_rates: Sequence[float], spiking: bool) -> Iterator[str]:
    """A line for each layer that hardly ever fires, or hardly ever stops. A rectifier need not stop."""
    for number, rate in enumerate(firing_rates, start=1):
        if rate < SILENT or (spiking and rate > SATURATED):
            kind, trouble = "LIF" if spiking else "hidden", "silent" if rate < SILENT else "saturated"
            yield (
                f"{kind} layer {number} is {trouble}. If it stays so, "
                "check the readings' typical sizes or lower the learning rate."
            )


def divergence(update: int) -> str:
    return (
        f"it stopped at update {update}, after {MOST_SKIPPED_IN_A_ROW} non-finite updates in a row. "
        "Shorten the window, lower the learning rate, or let `spikeloop check` look for a root, norm or "
        "division at zero"
    )
