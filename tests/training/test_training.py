import json
from dataclasses import dataclass

import flax.linen as linen
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from toys import Log, Slider

import spikeloop
from spikeloop import Figure, Reading, Score, SpikeloopError, Trial, nn


def weights_of(run):
    return np.concatenate([layer.weight.ravel() for layer in run.controller.network.layers])


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    out, log = tmp_path_factory.mktemp("run"), Log()
    return spikeloop.train(Slider(), out=out, clip=0.01, smoothness=0, watcher=log), out, log


def test_a_users_world_trains_and_its_controller_runs_from_the_file(finished):
    run, out, log = finished
    assert run.failure is None and not log.messages
    pilot, position = spikeloop.load(out).start(), 0.9
    for _ in range(100):
        position += 0.05 * pilot.step([position])[0]
    assert abs(position) < 0.15
    assert spikeloop.evaluate(out, world=Slider()) == run.scores


def test_the_log_has_named_terms_rates_and_the_norm_before_clipping(finished):
    _, out, log = finished
    lines = [json.loads(line) for line in (out / "metrics.jsonl").read_text().splitlines()]
    assert lines == log.metrics
    assert [line["update"] for line in lines] == list(range(1, 61))
    assert [line["update"] for line in lines if "validation" in line] == [20, 40, 60]
    assert max(line["gradient_norm"] for line in lines) > 10 * 0.01
    for line in lines:
        total = line["cost"]["offset"] + 0.01 * line["cost"]["effort"] + 10 * line["rate_penalty"]
        assert line["loss"] == pytest.approx(total, rel=1e-4)
        assert len(line["firing_rates"]) == 1 and 0 < line["firing_rates"][0] < 1
    rates = [line["learning_rate"] for line in lines]
    assert 0 < rates[0] < rates[3] == pytest.approx(0.02) and rates[-1] < 1e-4


def test_the_seed_decides_the_controller_even_with_float64_on(finished, float64):
    run, _, _ = finished
    same, other = (spikeloop.train(Slider(), clip=0.01, smoothness=0, seed=seed) for seed in (0, 1))
    np.testing.assert_array_equal(weights_of(same), weights_of(run))
    assert not np.array_equal(weights_of(other), weights_of(run))


def test_the_best_in_validation_is_kept_and_a_failed_trial_is_reported():
    verdicts, seen = iter([(1, np.nan), (1, 5), (1, 6), (0.5, 0)]), []

    def score(episodes):
        seen.append(episodes)
        return Score({"end": Figure("end", 0.0)}, *next(verdicts))

    class Judged(Slider):
        def trials(self):
            def measure(state, action):
                return {"position": state}

            return (Trial("slide", 4, 1.0, measure, score, validation_episodes=3),)

    with pytest.warns(UserWarning, match=r"did not learn: it succeeded on 50.0% of the slide trial"):
        run = spikeloop.train(Judged())
    assert run.controller.origin.update == 40
    validation, trial = seen[1], seen[3]
    assert not set(validation.at_start["position"]) & set(trial.at_start["position"])
    pilot, position = run.controller.start(), validation.at_start["position"][0]
    for expected in validation.measured["position"][0]:
        position += 0.05 * pilot.step([position])[0]
        assert position == pytest.approx(expected, abs=1e-4)


def test_a_run_that_barely_beats_the_untrained_cost_did_not_learn():
    run = spikeloop.train(Slider(), learning_rate=1e-9, updates=2, watcher=Log())
    assert "untrained" in run.failure


@dataclass(frozen=True)
class Treacherous(Slider):
    """Its gradient is NaN while `trap` is positive, though its cost is finite."""

    trap: float = 0.0

    def cost(self, state, action):
        return super().cost(state, action) | {
            "root": jnp.sqrt(0 * state + jnp.where(self.trap <= 0, 1.0, 0.0))
        }


def test_non_finite_updates_are_counted_and_leave_the_optimiser_sound():
    log = Log()
    spikeloop.train(Treacherous(), ramp_from={"trap": 1}, ramp=0.075, optimiser="soap", watcher=log)
    assert [line["gradient_norm"] is None for line in log.metrics] == [True] * 5 + [False] * 55
    assert log.metrics[-1]["skipped_updates"] == 5
    assert log.metrics[-1]["cost"]["offset"] < log.metrics[0]["cost"]["offset"] / 2


def test_a_string_of_non_finite_updates_stops_the_run_with_advice():
    log = Log()
    run = spikeloop.train(Treacherous(), ramp_from={"trap": 1}, ramp=1, watcher=log)
    assert len(log.metrics) == 20
    assert "20 non-finite updates in a row. Shorten the window" in run.failure
    assert np.isfinite(weights_of(run)).all() and not run.controller.network.readout.weight.any()


def test_a_run_that_diverges_keeps_what_it_had_learned():
    recipe = {
        "conditions": {"trap": 1},
        "ramp_from": {"trap": -1},
        "ramp": 1,
        "updates": 100,
        "validations": 1,
    }
    run = spikeloop.train(Treacherous(), watcher=Log(), **recipe)
    assert "non-finite" in run.failure
    assert run.controller.origin.update == 71
    assert run.scores["cost"]["cost_per_step"] < 1.1


def test_a_changed_world_is_never_scored_as_the_built_in_of_its_name(tmp_path):
    class Namesake(Slider):
        name = "drone"
        readings = (Reading("position", typical=np.float32(1)),)

    spikeloop.train(Namesake(reach=2.0), updates=1, seed=np.int64(1), out=tmp_path, watcher=Log())
    assert spikeloop.load(tmp_path).origin.parameters == {"reach": "2.0"}
    with pytest.raises(SpikeloopError, match="a changed one"):
        spikeloop.evaluate(tmp_path)


class Faint(Slider):
    readings = (Reading("position", typical=1e6),)


def test_only_a_layer_that_stays_silent_is_named():
    stuck, waking = Log(), Log()
    spikeloop.train(Faint(), updates=40, learning_rate=1e-9, watcher=stuck)
    (warning,) = (message for message in stuck.messages if "silent" in message)
    assert warning.startswith("At update 30, layer 1 is silent")
    spikeloop.train(Faint(), updates=40, learning_rate=0.1, watcher=waking)
    assert waking.metrics[0]["firing_rates"] == [0] and not any("silent" in each for each in waking.messages)


@pytest.mark.slow
@pytest.mark.parametrize("given", [False, True])
def test_a_silent_encoder_is_not_named_but_the_layer_after_it_is(given):
    network = linen.Sequential([nn.Delta(), linen.Dense(4), nn.LIF(3.0), linen.Dense(1), nn.LI(4.0)])
    log, layers = Log(), {"network": network} if given else {"encoding": "delta", "hidden": (4,)}
    spikeloop.train(Faint(), updates=2, learning_rate=1e-9, watcher=log, **layers)
    assert log.metrics[-1]["firing_rates"] == [0, 0]
    (warning,) = (message for message in log.messages if "silent" in message)
    assert warning.startswith("At update 2, layer 2 is silent")


@dataclass(frozen=True)
class Clock(Slider):
    """Its state counts steps, so its cost tells the mean age of the worlds."""

    limit: float = 1e9

    def reset(self, key):
        return jnp.zeros(())

    def step(self, state, action, disturbance):
        # The action adds nothing but a gradient, without which training would refuse the world.
        return state + 1 + (action[0] - jax.lax.stop_gradient(action[0]))

    def cost(self, state, action):
        return {"offset": state, "effort": jnp.asarray(self.reach)}

    def lost(self, state):
        return state > self.limit


@pytest.mark.parametrize(
    ("episode", "limit", "ages"),
    [(1, 99, [1, 1, 1, 1, 1]), (3, 99, [1, 2, 3, 1, 2]), (99, 1.5, [1, 2, 1, 2, 1])],
    ids=["fresh starts", "kept running", "lost"],
)
def test_worlds_run_on_until_they_are_old_or_lost_while_conditions_ramp(episode, limit, ages):
    log = Log()
    recipe = {"conditions": {"limit": limit, "reach": 3}, "ramp_from": {"reach": 1}, "ramp": 0.4}
    spikeloop.train(Clock(), updates=5, batch=1, window=1, episode=episode, watcher=log, **recipe)
    assert [line["cost"]["offset"] for line in log.metrics] == ages
    assert [line["cost"]["effort"] for line in log.metrics] == pytest.approx([1, 2, 3, 3, 3])


def test_a_state_may_hold_integers_booleans_and_python_numbers():
    class Mixed(Slider):
        def reset(self, key):
            return {"position": jax.random.normal(key), "steps": 0, "time": 0.0, "moved": False}

        def observe(self, state):
            return {"position": state["position"]}

        def step(self, state, action, disturbance):
            position = super().step(state["position"], action, None)
            return {
                "position": position,
                "steps": state["steps"] + 1,
                "time": state["time"] + 1,
                "moved": True,
            }

        def cost(self, state, action):
            return super().cost(state["position"], action)

    assert spikeloop.train(Mixed()).failure is None


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"recipe": "fast"}, "recipe 'fast'. Choose from: default"),
        ({"lr": 0.1}, "recipe field 'lr'"),
        ({"weights": {"ofset": 1}}, "cost term 'ofset'. Choose from: effort, offset"),
        ({"conditions": {"mass": 1}}, "parameter 'mass'. Choose from: reach"),
        ({"ramp_from": {"mass": 1}}, "parameter 'mass'"),
        ({"detach": ["speed"]}, "reading 'speed'"),
        ({"updates": 0}, "updates"),
        ({"hidden": []}, "hidden"),
        ({"learning_rate": float("nan")}, "learning_rate"),
        ({"rate_band": (0.5, 0.1)}, "rate_band"),
        ({"batch": 65536, "window": 10000, "hidden": [4096]}, "GB of memory"),
        ({"seed": -1}, "seed"),
        ({"seed": 2**32}, "seed"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(options, cause, tmp_path):
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.train(Slider(), out=tmp_path / "run", **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_default_recipe_with_sparsity_leaves_the_named_ones_usable():
    class Sparse(Slider):
        def recipes(self):
            return {"default": super().recipes()["default"].changed(sparsity=0.1)}

    assert spikeloop.train(Sparse(), recipe="non-spiking").controller.origin.recipe["sparsity"] == 0
