"""The drone's trials: random flights, and three fixed recoveries."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from spikeloop import Episodes, Figure, Score, Trial
from spikeloop.worlds.arrival import arrival_times, score_arrivals
from spikeloop.worlds.drone.state import HALF_HEIGHT, MAX_THRUST, DroneState

UPRIGHT_COSINE = 0.9
NEAR_LIMIT = 0.5


def measure(state: DroneState, action: Array) -> dict[str, Array]:
    """One for all trials, so that they share a compiled program."""
    near_limit = jnp.minimum(action, MAX_THRUST - action) <= NEAR_LIMIT
    return {"distance": state.distance(), "cos_angle": jnp.cos(state.angle), "near_limit": near_limit.mean()}


def score_flights(flights: Episodes) -> Score:
    inverted = np.isfinite(arrival_times(flights))[flights.at_start["cos_angle"] < 0]
    righted = Figure.share("arrived from past a quarter turn", inverted)
    return score_arrivals(flights, flights.measured["distance"][:, -1], arrived_from_inverted=righted)


def score_recovery(flights: Episodes) -> Score:
    arrival = np.median(arrival_times(flights))
    upright = np.median(flights.time_of_first(flights.measured["cos_angle"] > UPRIGHT_COSINE))
    half_second = round(0.5 / flights.dt)
    first, last = flights.spikes[:, :half_second], flights.spikes[:, -half_second:]
    figures = {
        "upright_s": Figure("first upright", upright, "{:.2f} s"),
        "arrived_s": Figure("arrived at", arrival, "{:.2f} s"),
        "rotors_near_limit": Figure(
            f"rotors within {NEAR_LIMIT} N of a limit",
            flights.per_step(flights.measured["near_limit"]),
            "{:.1%}",
        ),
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
        name,
        1,
        3.0,
        measure,
        score_recovery,
        start=start,
        float64=True,
        validation_episodes=0,
        pass_mark=0,
        about=f"One fixed start. It is upright from the first step with cos θ > {UPRIGHT_COSINE}, so at "
        "once if it starts level. Once it has arrived, its last 0.5 s are a steady hover.",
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
