import re
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from toys import constant_controller, episodes_of

import spikeloop
from spikeloop import Episodes, Trial
from spikeloop.worlds import Quadrotor


def starts(world):
    return jax.device_get(jax.jit(jax.vmap(world.reset))(jax.random.split(jax.random.key(0), 20_000)))


def test_starts_are_drawn_as_defined():
    standard, tumbled = starts(Quadrotor()), starts(Quadrotor(tumbled=1.0))
    turns = Rotation.from_quat(standard.attitude).as_rotvec()
    drawn = np.hstack([standard.position, standard.velocity, standard.rates, turns])
    sizes = np.repeat([3**-0.5, 0.5, 1, 0.3], 3)
    np.testing.assert_allclose((drawn / sizes).T @ (drawn / sizes) / len(drawn), np.eye(12), atol=0.04)
    assert np.abs(standard.position).max() <= 1
    # Under uniformly random attitudes, each entry of the matrix is uniform from -1 to 1.
    entries = Rotation.from_quat(tumbled.attitude).as_matrix().reshape(-1, 9)
    np.testing.assert_allclose(
        np.quantile(entries, [0.25, 0.5, 0.9], axis=0).T, [[-0.5, 0, 0.8]] * 9, atol=0.03
    )


def at_rest_on_target(key=None):
    return (
        Quadrotor()
        .reset(jax.random.key(0))
        ._replace(
            position=jnp.zeros(3),
            velocity=jnp.zeros(3),
            attitude=jnp.array([0.0, 0, 0, 1]),
            rates=jnp.zeros(3),
        )
    )


def test_a_readout_of_zero_hovers():
    trial = Trial("hover", 1, 2.0, lambda state, _: {"off": state.distance()}, None, start=at_rest_on_target)
    assert (
        episodes_of(constant_controller(Quadrotor(), [0] * 4), Quadrotor(), trial).measured["off"].max()
        < 1e-4
    )


def test_gradients_match_finite_differences_and_are_finite_at_rest_on_the_target(float64):
    world = Quadrotor(tumbled=1.0)

    @jax.jit
    def outcome(action, state):
        state = jax.lax.fori_loop(0, 10, lambda _, state: world.step(state, action), state)
        return sum(world.cost(state, action).values()) + world.flatten(world.observe(state)).sum()

    gradient = jax.jit(jax.grad(outcome, (0, 1)))
    action, state = jnp.array([1500.0, 1900, 2100, 1700]), world.reset(jax.random.key(1))
    differences = [(outcome(action + h, state) - outcome(action - h, state)) / 0.02 for h in 0.01 * np.eye(4)]
    np.testing.assert_allclose(gradient(action, state)[0], differences, rtol=1e-5)
    resting = at_rest_on_target()
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient(resting.rotors, resting)))


def test_the_final_distance_is_the_mean_of_the_last_second():
    distance = np.concatenate([np.full(70, 0.5), np.full(430, 0.1), np.linspace(0, 0.04, 100)])[None]
    flights = Episodes(0.01, {"distance": distance}, {}, np.zeros((1, 600)), np.ones((1, 600), bool))
    score = Quadrotor().trials()[0].score(flights)
    assert (score["median_time_s"], score["median_final_distance_m"]) == pytest.approx((0.71, 0.02))


# Where Bitcraze puts each motor (x forward, y left), and its propeller's turn about z.
CRAZYFLIE = {"M1": (1, -1, 1), "M2": (-1, -1, -1), "M3": (-1, 1, 1), "M4": (1, 1, -1)}


def as_release_030_saved_it(controller):
    actions = tuple(
        replace(each, meaning=f"Rotor speed. It yaws the body {side}.")
        for each, side in zip(controller.network.actions, ["left", "right"] * 2, strict=True)
    )
    return replace(controller, network=replace(controller.network, actions=actions))


@pytest.mark.parametrize("saved", [lambda controller: controller, as_release_030_saved_it])
def test_the_header_gives_each_action_the_crazyflie_motor_that_turns_the_body_as_it_does(saved, tmp_path):
    spikeloop.export(saved(spikeloop.load("quadrotor")), "c", tmp_path)
    header = re.sub(r"\n +\*", "", (tmp_path / "controller.h").read_text())
    entries = re.findall(
        r"in rad/s\. Rotor speed[^/]* motor (M\d)[^/]*/\s+CONTROLLER_ACTION_\w+ = (\d)", header
    )
    assert sorted(motor for motor, _ in entries) == list(CRAZYFLIE)
    resting = at_rest_on_target()
    for motor, index in entries:
        x, y, turn = CRAZYFLIE[motor]
        rates = Quadrotor().step(resting, resting.rotors + 300 * np.eye(4)[int(index)]).rates
        # Thrust at (x, y) gives the torque (y, -x), and the body turns against the propeller.
        assert np.sign(rates).tolist() == [y, -x, -turn]


def test_the_shipped_controller_describes_its_actions_as_the_world_does():
    assert spikeloop.load("quadrotor").network.actions == Quadrotor.actions
