import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads

from spikeloop import Episodes
from spikeloop.worlds.drone import Drone, DroneState

DRONE = Drone()
TRIALS = {trial.name: trial for trial in DRONE.trials()}


def state_of(values, target=(0.0, 0.0), box=(2.0, 1.5)):
    x, y, vx, vy, angle, spin = values
    return DroneState(*(jnp.array(each, float) for each in ((x, y), (vx, vy), angle, spin, target, box)))


def draw(function, count):
    return jax.jit(jax.vmap(function))(jax.random.split(jax.random.key(0), count))


def test_conformance(conformance, float64):
    trace = conformance("drone")
    state = state_of(trace["states"][0], trace["target"], trace["box_half_size"])
    for readings, thrusts, expected in zip(
        trace["readings"], trace["thrusts"], trace["states"][1:], strict=True
    ):
        np.testing.assert_allclose(DRONE.flatten(DRONE.observe(state)), readings, atol=1e-12, rtol=0)
        state = DRONE.step(state, jnp.array(thrusts), DRONE.disturb(jax.random.key(0)))
        np.testing.assert_allclose(np.hstack(state[:4]), expected, atol=1e-12, rtol=0)


@pytest.mark.parametrize(("trial", "speed", "spin"), [("standard", 1.5, 3), ("thrown", 4, 15)])
def test_starts_follow_the_definition(trial, speed, spin):
    starts = draw(DRONE.under(TRIALS[trial].conditions).reset, 40_000)
    assert np.percentile(starts.box[:, 0], [0, 50, 100]) == pytest.approx([0.9, 2.45, 4], abs=0.03)
    assert (starts.box[:, 1] == 1.5).all()
    for point, room in ((starts.position, 0.9), (starts.target, 0.85)):
        quartiles = np.percentile(point / starts.box / room, [0, 25, 50, 75, 100])
        assert quartiles == pytest.approx([-1, -0.5, 0, 0.5, 1], abs=0.02)
    assert starts.velocity.std(axis=0).tolist() == pytest.approx([speed, speed], rel=0.02)
    assert starts.spin.std() == pytest.approx(spin, rel=0.02)
    assert starts.angle.var() == pytest.approx((np.pi**2 / 3 + 0.4**2) / 2, rel=0.03)
    columns = np.column_stack([*starts[:5], starts.box[:, 0]])
    assert np.abs(np.corrcoef(columns.T) - np.eye(9)).max() < 0.03


def test_the_published_recipe_has_its_gusts_and_jumps():
    upsets = draw(DRONE.under(DRONE.recipes()["published"].conditions).disturb, 600_000)
    gusts = upsets.twist != 0
    assert DRONE.dt / upsets.target_jumps.mean() == pytest.approx(1.2, rel=0.05)
    assert DRONE.dt / gusts.mean() == pytest.approx(2, rel=0.05)
    assert (upsets.push[gusts].std(), upsets.twist[gusts].std()) == pytest.approx((2, 8), rel=0.05)


def cost_after(state, thrusts):
    state = jax.lax.scan(lambda state, thrust: (DRONE.step(state, thrust), None), state, thrusts)[0]
    return sum(DRONE.cost(state, thrusts[-1]).values())


def test_gradients_match_finite_differences_across_a_bounce(float64):
    state, thrusts = state_of([1.8, 0.2, 3, -1, 0.7, 2]), np.random.default_rng(0).uniform(0, 12, (20, 2))
    check_grads(jax.jit(cost_after), (state, thrusts), order=1, modes=["rev"], eps=1e-6)


def test_gradients_are_finite_in_flight_at_rest_and_on_target():
    gradient = jax.jit(jax.vmap(jax.grad(cost_after, (0, 1)), in_axes=(0, None)))
    on_target = jax.tree.map(lambda leaf: leaf[None], state_of([0] * 6))
    for states in (draw(Drone(thrown=0.5).reset, 5000), on_target):
        assert all(
            np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient(states, jnp.full((30, 2), 4.905)))
        )
    assert np.isfinite(jax.grad(lambda state: state.distance())(state_of([0] * 6)).position).all()


def flights(distances, cosines):
    distances, cosines = np.array(distances, float), np.array(cosines, float)
    measured = {"distance": distances, "cos_angle": cosines[:, 1:]}
    running = np.ones(distances.shape, bool)
    return Episodes(0.25, measured, {"cos_angle": cosines[:, 0]}, running * np.arange(1, 5), running)


def test_a_flight_has_arrived_only_once_it_stays():
    passes_through, stays, leaves = [0.1, 0.2, 0.15, 0.02], [0.1, 0.1, 0.1, 0.01], [0.1, 0.1, 0.1, 0.3]
    score = TRIALS["standard"].score(
        flights([passes_through, stays, leaves], [[-1] * 5, [1] * 5, [-0.1] * 5])
    )
    assert score["arrived"] == score.success == pytest.approx(2 / 3)
    assert score["arrived_from_inverted"] == 0.5
    assert score["median_time_s"] == 0.75
    assert score["median_final_distance_m"] == 0.02


def test_flights_that_never_arrive_count_as_infinite():
    score = TRIALS["standard"].score(flights([[1] * 4, [np.nan] * 4, [0] * 4], [[1] * 5] * 3))
    assert score["median_time_s"] == np.inf
    assert score.as_json()["median_time_s"] is None
    assert str(score.figures["median_time_s"]) == "never"


def test_a_recovery_reports_its_times_and_spikes():
    flight = flights([[1, 1, 1, 0.1]], [[-1, 0.9, 0.91, 0, 1]])
    flight.measured["near_limit"] = np.array([[1, 0.5, 0, 0]])
    score = TRIALS["upside-down"].score(flight)
    assert list(score.as_json().values()) == [0.5, 1.0, 0.375, 1 + 2, 3 + 4]
