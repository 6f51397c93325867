"""What it means for the drone and the quadrotor to reach a target."""

import numpy as np

from spikeloop import Episodes, Figure, Score

ARRIVAL_RADIUS = 0.15


def arrival_times(flights: Episodes) -> np.ndarray:
    """The end of the first step from which each flight stays near its target."""
    return flights.time_from_which(flights.measured["distance"] <= ARRIVAL_RADIUS)


def score_arrivals(flights: Episodes, final_distances: np.ndarray, **further: Figure) -> Score:
    times = arrival_times(flights)
    arrived, median_distance = np.isfinite(times), np.median(final_distances)
    figures = {
        "flights": Figure("flights", len(times), "{:.0f}"),
        "arrived": Figure.share("arrived", arrived),
        **further,
        "median_time_s": Figure("median time", np.median(times), "{:.2f} s"),
        "median_final_distance_m": Figure("median final distance", median_distance, "{:.2f} cm", 100),
        "spikes_per_step": Figure("spikes per step", flights.per_step(flights.spikes), "{:.1f}"),
    }
    # In seconds of mean time: a centimetre off the target weighs 0.05, and 1% of flights lost 0.1.
    mean_time = np.minimum(times, flights.spikes.shape[1] * flights.dt).mean()
    return Score(figures, arrived.mean(), penalty=mean_time + 5 * median_distance + 10 * (~arrived).mean())
