"""The recipe of a world that has none: memory, a concave cost, a critic, exploration and smooth actions."""

import json
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from carts import cart
from toys import Bare, Log, Slider

import spikeloop
from spikeloop import SpikeloopError
from spikeloop.core.exploration import explores
from spikeloop.core.recipe import AUTOMATIC

pytestmark = pytest.mark.filterwarnings("ignore:This run did not learn")

SMALL = {
    "recipe": AUTOMATIC,
    "hidden": (9,),
    "batch": 8,
    "window": 10,
    "episode": 40,
    "updates": 60,
    "validations": 2,
}
POSITIONS = np.sin(np.arange(200) / 7)[:, None]


class Mirrored(Bare):
    def mirror(self, readings, action):
        return {"position": -readings["position"]}, -action


def actions_of(controller, readings=POSITIONS):
    pilot = controller.start()
    return np.array([pilot.step(row) for row in readings])


def first_updates(world, devices=1):
    """Without SOAP, which turns the rounding in the zeros of a rotated gradient into whole steps."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("spikeloop.training.critic.OPTIMISER", optax.sgd(0.1))
        spikeloop.train(world, devices=devices, optimiser="adam", watcher=(log := Log()), **SMALL)
    return [[row["loss"], row["gradient_norm"]] for row in log.metrics[:5]]


@pytest.fixture(scope="module")
def plain_updates():
    return first_updates(Mirrored())


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    out = tmp_path_factory.mktemp("whole")
    return spikeloop.train(Mirrored(), out=out, devices=1, watcher=Log(), **SMALL).controller, out


def test_a_mirrored_network_with_memory_answers_a_mirror_image_with_one(whole):
    controller = whole[0]
    network, actions = controller.network, actions_of(controller)
    assert (network.hidden[0].neurons.kind, network.feedback, network.banks) == ("cuba", True, 2)
    assert np.ptp(network.hidden[0].neurons.synapse_tau) > 0 and np.ptp(actions) > 0.5
    np.testing.assert_allclose(actions_of(controller, -POSITIONS), -actions, atol=1e-9)


def test_an_unstable_world_with_no_lost_and_a_placeholder_spoils_no_update():
    # Left alone, it overflows within one window.
    world = cart(force=lambda state, push: 40 * push + 900 * state["x"], extras=lambda key: {"best": jnp.inf})
    settings = SMALL | {"window": 96, "updates": 6, "validations": 1, "guide": 0}
    spikeloop.train(world, watcher=(log := Log()), **settings)
    assert len(log.metrics) == 6 and not log.metrics[-1]["skipped_updates"]


def test_a_horizon_that_would_cut_the_gradient_is_refused():
    with pytest.raises(SpikeloopError, match="at least 5, since the gradient fades"):
        spikeloop.train(Bare(), horizon=4)


def test_a_start_without_memory_cannot_be_given_one():
    with pytest.raises(SpikeloopError, match="start from has no memory"):
        spikeloop.train("drone", recipe="memory", start_from="drone")


@pytest.mark.parametrize("batch", [1, 2, 3, 8])
def test_one_episode_in_four_explores_in_any_batch(batch):
    assert np.mean([explores(np.arange(batch), batch, episode) for episode in range(4)]) == 0.25


def test_a_run_resumes_to_the_same_bytes(whole, tmp_path):
    class Stopper(Log):
        def updated(self, metrics):
            if metrics["update"] == 35:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        spikeloop.train(Mirrored(), out=tmp_path, devices=1, watcher=Stopper(), **SMALL)
    spikeloop.train(Mirrored(), out=tmp_path, devices=1, watcher=(log := Log()), **SMALL)
    assert 30 <= log.resumed_after <= 35
    for name in ("controller.safetensors", "metrics.jsonl"):
        assert (tmp_path / name).read_bytes() == (whole[1] / name).read_bytes()


@pytest.mark.slow
def test_two_devices_train_as_one_does(plain_updates):
    np.testing.assert_allclose(first_updates(Mirrored(), devices=2), plain_updates, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("unit", "constant"), [(1e-4, 10), (1e6, -3)])
def test_neither_the_costs_unit_nor_a_constant_in_it_changes_what_is_learned(plain_updates, unit, constant):
    class Repriced(Mirrored):
        def cost(self, state, action):
            return {"all": unit * (sum(super().cost(state, action).values()) + constant)}

    np.testing.assert_allclose(first_updates(Repriced()), plain_updates, rtol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["memory", "release 0.3"])
def test_a_run_starts_from_the_behaviour_of_its_controller(whole, kind):
    old = Path(__file__).parents[1] / "stored/release-0.3/sweep/seed-0"
    start = whole[0] if kind == "memory" else spikeloop.load(old)
    settings = {"batch": 8, "window": 10, "updates": 1, "learning_rate": 1e-12, "scales": {"position": 3}}
    run = spikeloop.train(Mirrored(), start_from=start, watcher=Log(), **settings)
    assert np.ptp(actions_of(start)) > 0.2
    np.testing.assert_allclose(actions_of(run.controller), actions_of(start), atol=1e-4)


def test_smoothness_lowers_the_chatter():
    agile, smooth = (
        spikeloop.train(Slider(), smoothness=each, updates=200).scores["cost"] for each in (0, 10)
    )
    assert smooth["chatter"] < agile["chatter"] / 2


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["memory", "tough", "non-spiking"])
@pytest.mark.parametrize("world", ["drone", "quadrotor", "racer", Bare()], ids=str)
def test_every_world_trains_with_the_recipes_that_all_have(world, recipe):
    class Enough(Exception):
        pass

    class UntilValidation(Log):
        def validating(self):
            raise Enough

    log, settings = UntilValidation(), {"hidden": (8,), "batch": 4, "window": 8, "optimiser": "adam"}
    with pytest.raises(Enough):
        spikeloop.train(world, recipe=recipe, updates=6, validations=1, watcher=log, **settings)
    assert len(log.metrics) >= 5
    assert all(row["gradient_norm"] > 0 and not row["skipped_updates"] for row in log.metrics)


@pytest.fixture
def plant(command, tmp_path):
    (tmp_path / "plant.py").write_text("from toys import Slider\nworld = Slider()\n")
    return "plant.py --updates 2 --validations 1"


@pytest.mark.slow
def test_a_switch_alone_means_yes_and_takes_a_no(command, plant):
    command(f"train {plant} --out on --feedback --learn-tau")
    command(f"train {plant} --out off --recipe memory --feedback no")
    on, off = spikeloop.load("on"), spikeloop.load("off")
    assert on.network.feedback and on.origin.recipe["learn_tau"] and on.network.readout.tau != 4
    assert not off.network.feedback and off.network.banks == 2
    status, _, errors = command(f"train {plant} --feedback maybe")
    assert status == 2 and "feedback" in errors


@pytest.mark.slow
def test_a_grid_takes_a_switch(command, plant):
    runs = json.loads(command(f"sweep {plant} --seeds 1 --grid feedback=yes,no --out grid --json")[1])["runs"]
    assert [spikeloop.load(Path("grid", run["folder"])).network.feedback for run in runs] == [True, False]


def waiting(reached):
    return lambda state, action: {"waiting": jnp.where(reached(state), 0.0, 1.0)}


@pytest.mark.slow
def test_a_goal_that_gives_no_slope_is_reached():
    def trials():
        return (spikeloop.goal(world, lambda state: jnp.minimum(state["x"] - 3, 0), 0.01, seconds=10),)

    world = cart(
        force=lambda state, push: push - 2 * state["v"] - 0.5 * state["x"],
        cost=waiting(lambda state: state["x"] > 3),
        trials=trials,
    )
    run = spikeloop.train(world, hidden=(32,), window=32, updates=600)
    assert run.scores["goal"]["settled"] >= 0.95


@pytest.mark.slow
def test_a_flat_cost_that_no_exploration_lowers_is_refused_at_once():
    world = cart(force=lambda state, push: push - 2 * state["v"], cost=waiting(lambda state: state["v"] > 50))
    with pytest.raises(SpikeloopError, match=r"Variant\.cost is flat"):
        spikeloop.train(world, watcher=(log := Log()), **SMALL)
    assert not log.metrics


@pytest.mark.slow
def test_a_steady_load_that_no_sensor_reads_leaves_no_error():
    def trials():
        return (spikeloop.goal(world, lambda state: state["x"], 0.01, seconds=15),)

    world = cart(
        extras=lambda key: {"load": jax.random.uniform(jax.random.fold_in(key, 1), minval=-3, maxval=3)},
        force=lambda state, push: push + state["load"],
        trials=trials,
    )
    run = spikeloop.train(world, updates=1500)
    assert run.scores["goal"]["settled"] >= 0.95
