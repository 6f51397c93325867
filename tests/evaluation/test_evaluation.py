from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Slider, constant_controller, episodes_of, one_neuron, proportional_controller

import spikeloop
from spikeloop import Episodes, Figure, Score, SpikeloopError, Trial
from spikeloop.worlds import Drone, Racer


def positions(state, action):
    return {"position": state, "speed": action[0]}


SLIDE = Trial("slide", 300, 6.0, positions, None)
HALF_SPEED = constant_controller(Slider(), [np.log(3)])


def test_an_episode_holds_its_last_state_once_it_has_ended():
    episodes = episodes_of(HALF_SPEED, Slider(), replace(SLIDE, finished=lambda position: position > 2.5))
    start, steps = episodes.at_start["position"], episodes.running.sum(axis=1)
    np.testing.assert_array_equal(steps, np.minimum(120, np.ceil((2.5 - start) / 0.025)))
    assert steps.min() < 100 and steps.max() == 120
    expected = start[:, None] + 0.025 * np.minimum(np.arange(1, 121), steps[:, None])
    np.testing.assert_allclose(episodes.measured["position"], expected, atol=1e-4)
    np.testing.assert_array_equal(episodes.spikes, 4 * episodes.running)


@pytest.mark.parametrize(
    "finished", [None, lambda position: jnp.abs(position) < 0.01], ids=["whole", "early"]
)
def test_chatter_is_the_change_of_action_over_its_range_in_the_last_fifth_that_was_run(finished):
    # This gain overshoots, so the speed changes its sign at every step.
    controller, trial = proportional_controller(Slider(), 50), replace(SLIDE, seconds=3.1, finished=finished)
    episodes = episodes_of(controller, Slider(), trial)
    runs = [speeds[ran] for speeds, ran in zip(episodes.measured["speed"], episodes.running, strict=True)]
    tails = [each[-max(2, int(np.ceil(len(each) / 5))) :] for each in runs if len(each) > 1]
    expected = np.mean([np.abs(np.diff(each)).mean() / 2 for each in tails])

    trial = replace(trial, score=lambda episodes: Score({}, 1, 0))
    world = type("Tried", (Slider,), {"trials": lambda _: (trial,)})()
    score = spikeloop.evaluate(controller, world=world)["slide"]
    assert score["chatter"] == pytest.approx(expected, rel=1e-4) and expected > 1e-3
    assert str(score.figures["chatter"]) == f"{expected:.2%}"
    assert spikeloop.lesion(controller, [[]], world=world)[0]["chatter"] == score["chatter"]


def test_a_scores_own_chatter_stays_and_episodes_made_by_hand_have_none():
    by_hand = Episodes(0.05, {}, {}, np.zeros((1, 5)), np.ones((1, 5), bool))
    plain = replace(SLIDE, score=lambda episodes: Score({}, 1, 0))
    assert not plain.result(by_hand.only(np.s_[:1])).figures
    own = replace(SLIDE, score=lambda episodes: Score({"chatter": Figure("jumps", 7)}, 1, 0))
    assert own.result(replace(by_hand, chatter=np.zeros(1))).as_json() == {"chatter": 7}


def test_cases_depend_on_the_seed_and_not_on_their_number_or_on_silencing():
    def starts(count, **options):
        trial = replace(SLIDE, episodes=count, seconds=0.05)
        return episodes_of(HALF_SPEED, Slider(), trial, **options).at_start["position"].tolist()

    usual = starts(300)
    assert len(set(usual)) == 300
    assert starts(7, silence=2) == usual[:7]
    assert not set(starts(300, seed=1)) & set(usual)


def test_a_float32_world_is_scored_whatever_precision_the_caller_has_set(float64):
    single = type("Single", (Slider,), {"reset": lambda _, key: jnp.float32(1)})()
    assert spikeloop.evaluate(HALF_SPEED, world=single, episodes=1)["cost"]["survived"] == 1


def test_every_step_of_every_episode_draws_its_own_disturbance():
    @dataclass(frozen=True)
    class Shaken(Slider):
        def disturb(self, key):
            return jax.random.normal(key)

        def step(self, state, action, disturbance):
            return disturbance

    drawn = episodes_of(HALF_SPEED, Shaken(), replace(SLIDE, float64=True)).measured["position"]
    assert np.unique(drawn).size == drawn.size


def test_each_episode_silences_its_own_set_from_both_layers():
    network = HALF_SPEED.network
    always_firing = replace(network.hidden[0], weight=np.zeros((4, 4)))
    # The readout spells out in binary which neurons of the second layer are heard.
    readout = replace(network.readout, weight=2.0 ** np.arange(4)[:, None] / 16, bias=np.zeros(1))
    controller = replace(
        HALF_SPEED, network=replace(network, hidden=(*network.hidden, always_firing), readout=readout)
    )
    episodes = episodes_of(controller, Slider(), replace(SLIDE, seconds=0.5), silence=3)
    assert (episodes.spikes == 8 - 3).all()
    heard = np.rint(32 * np.arctanh(episodes.measured["speed"]))
    assert (heard == heard[:, :1]).all()
    assert set(heard[:, 0]) == set(range(1, 16))


@pytest.mark.parametrize("world", [Drone(), Racer()], ids=["drone", "racer"])
def test_a_pilot_in_closed_loop_retraces_the_trial(world, float64):
    def start(_):
        return world.reset(jax.random.key(5))

    def measure(state, action):
        return {"first": action[0], "second": action[1]}

    trial = Trial("retrace", 1, 300 * world.dt, measure, None, start=start, float64=True)
    episodes = episodes_of(world.name, world, trial)
    pilot, state, step = spikeloop.load(world.name).start(), jax.jit(start)(None), jax.jit(world.step)
    for index in range(300):
        action = pilot.step(world.observe(state))
        state = step(state, jnp.asarray(action), None)
        assert sum(map(np.sum, pilot.spikes)) == episodes.spikes[0, index]
        assert action == pytest.approx([values[0, index] for values in episodes.measured.values()], abs=1e-9)


@pytest.mark.slow
def test_a_drone_that_only_hovers_fails_and_a_car_that_never_steers_is_lost():
    hovering = spikeloop.evaluate(constant_controller(Drone(), [0, 0]), "standard")["standard"]
    assert hovering["arrived"] < 0.02 and hovering["median_time_s"] == np.inf
    straight = spikeloop.evaluate(constant_controller(Racer(), [0, 5]), "standard")["standard"]
    assert straight["finished"] == 0 and 0.1 < straight["off_road"] < 0.5


def test_a_world_that_is_unknown_or_does_not_fit_is_named():
    with pytest.raises(SpikeloopError, match=r"world of your own.*'paper'.*world="):
        spikeloop.evaluate(one_neuron())
    with pytest.raises(SpikeloopError, match="'racer' differ"):
        spikeloop.evaluate("drone", world="racer")


def test_a_rotor_at_its_limit_is_counted():
    one_rotor_flat_out = constant_controller(Drone(), [9, 0])
    assert spikeloop.evaluate(one_rotor_flat_out, "upside-down")["upside-down"]["rotors_near_limit"] == 0.5
