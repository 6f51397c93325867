"""The quadrotor's trials: random flights, from near upright and from any attitude."""

from jax import Array

from spikeloop import Episodes, Score, Trial
from spikeloop.worlds.arrival import score_arrivals
from spikeloop.worlds.quadrotor.state import QuadrotorState


def measure(state: QuadrotorState, action: Array) -> dict[str, Array]:
    return {"distance": state.distance()}


def score_flights(flights: Episodes) -> Score:
    last_second = flights.measured["distance"][:, -round(1 / flights.dt) :]
    return score_arrivals(flights, last_second.mean(axis=1))


def flights(name: str, tumbled: float) -> Trial:
    conditions = {"tumbled": tumbled}
    return Trial(name, 100, 6.0, measure, score_flights, conditions, float64=True, validation_episodes=256)


TRIALS = (flights("standard", 0.0), flights("tumbled", 1.0))
