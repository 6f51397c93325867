"""The drone's trials: random flights, and three fixed recoveries."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop import Episodes, Figure, Score, Trial
from spikeloop.worlds.drone.state import HALF_HEIGHT, DroneState

ARRIVAL_RADIUS = 0.15
UPRIGHT_COSINE = 0.9


def measure(state: DroneState, action: Array) -> dict[str, Array]:
    return {"distance": state.distance(), "cos_angle": jnp.cos(state.angle)}


def arrival_times(flights: Episodes) -> np.ndarray:
    """The end of the first step from which each flight stays near its target."""
    near = flights.measured["distance"] <= ARRIVAL_RADIUS
    return flights.time_of_first(np.logical_and.accumulate(near[:, ::-1], axis=1)[:, ::-1])


def score_flights(flights: Episodes) -> Score:
    times = arrival_times(flights)
    arrived = np.isfinite(times)
    inverted = arrived[flights.at_start["cos_angle"] < 0]
    median_time, median_distance = np.median(times), np.median(flights.measured["distance"][:, -1])
    figures = {
        "flights": Figure("flights", len(times), "{:.0f}"),
        "arrived": Figure("arrived", arrived.mean(), "{:.1%}"),
        "arrived_from_inverted": Figure(
            "arrived from past a quarter turn", inverted.mean() if inverted.size else np.nan, "{:.1%}"
        ),
        "median_time_s": Figure("median time", median_time, "{:.2f} s"),
        "median_final_distance_m": Figure("median final distance", median_distance, "{:.2f} cm", 100),
        "spikes_per_step": Figure("spikes per step", flights.per_step(flights.spikes), "{:.1f}"),
    }
    # In seconds of mean time: a centimetre off the target weighs 0.05, and 1% of flights lost 0.1.
    mean_time = np.minimum(times, flights.spikes.shape[1] * flights.dt).mean()
    return Score(figures, arrived.mean(), penalty=mean_time + 5 * median_distance + 10 * (~arrived).mean())


def score_recovery(flights: Episodes) -> Score:
    arrival = np.median(arrival_times(flights))
    upright = np.median(flights.time_of_first(flights.measured["cos_angle"] > UPRIGHT_COSINE))
    half_second = round(0.5 / flights.dt)
    first, last = flights.spikes[:, :half_second], flights.spikes[:, -half_second:]
    figures = {
        "upright_s": Figure("upright at", upright, "{:.2f} s"),
        "arrived_s": Figure("arrived at", arrival, "{:.2f} s"),
        "spikes_first_half_second": Figure("spikes, first 0.5 s", first.sum(axis=1).mean(), "{:.0f}"),
        "spikes_last_half_second": Figure("spikes, last 0.5 s", last.sum(axis=1).mean(), "{:.0f}"),
    }
    return Score(figures, success=float(np.isfinite(arrival)), penalty=arrival)


def recovery(
    name: str, position: tuple[float, float], velocity: tuple[float, float], angle: float, spin: float
) -> Trial:
    def start(key: Array) -> DroneState:
        values = position, velocity, angle, spin, (0, 0), (2.5, HALF_HEIGHT)
        return DroneState(*(jnp.array(value, float) for value in values))

    return Trial(
        name, 1, 3.0, measure, score_recovery, start=start, float64=True, validation_episodes=0, pass_mark=0
    )


TRIALS = (
    Trial("standard", 1000, 6.0, measure, score_flights, float64=True, validation_episodes=256),
    Trial(
        "thrown",
        1000,
        6.0,
        measure,
        score_flights,
        {"thrown": 1.0},
        float64=True,
        validation_episodes=256,
        pass_mark=0,
    ),
    recovery("upside-down", (-1, 0.5), (0, 0), 3.1, 0),
    recovery("thrown-spinning", (-1.5, 0), (4, 2), 0, 12),
    recovery("falling-sideways", (1, 1), (0, -2), 1.57, 0),
)
