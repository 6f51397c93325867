"""A run claims what was measured, and one that fails says what to try."""

import json

import jax.numpy as jnp
import pytest
from toys import Log, Slider, constant_controller

import spikeloop
from spikeloop import World

SHORT = Slider().recipes()["default"].changed(updates=12, learning_rate=0.002)


def aiming(error, tolerance, **members):
    def trials(self):
        return (spikeloop.goal(self, error, tolerance, seconds=5, episodes=32),)

    return type("Aiming", (Slider,), {"trials": trials, **members})()


def test_with_no_goal_a_run_gives_its_cost_beside_doing_nothing():
    run = spikeloop.train(Slider())
    idle = spikeloop.evaluate(constant_controller(Slider(), [0]), world=Slider())["cost"]["cost_per_step"]
    verdict, text = run.verdict, str(run.verdict)
    assert run.failure is None and not (verdict.has_goal or verdict.advice or run.lqr)
    assert (verdict.cost, verdict.idle_cost) == pytest.approx((run.scores["cost"]["cost_per_step"], idle))
    assert f"{idle:.4g} for doing nothing" in text and "spikeloop.goal(" in text and "learn" not in text


@pytest.mark.parametrize(
    ("changes", "improving"),
    [({"updates": 6}, True), ({"learning_rate": 1e-9}, False), ({"validations": 1}, None)],
)
def test_a_run_tells_whether_it_was_still_improving(changes, improving):
    assert spikeloop.train(Slider(), watcher=Log(), **changes).verdict.still_improving is improving


def test_a_resumed_run_remembers_its_validations(tmp_path):
    class Interrupting(Log):
        def updated(self, metrics):
            if metrics["update"] == 5:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        spikeloop.train(Slider(), updates=6, out=tmp_path, watcher=Interrupting())
    run = spikeloop.train(Slider(), updates=6, out=tmp_path, watcher=(log := Log()))
    assert log.resumed_after >= 4 and run.verdict.still_improving


@pytest.mark.slow
@pytest.mark.parametrize(
    ("world", "changes", "advice"),
    [
        (
            aiming(lambda x: x, 1e-4),
            {"updates": 12, "learning_rate": 0.002},
            "fewer updates than the recipe's",
        ),
        (
            aiming(lambda x: x, 1e-4, recipes=lambda _: {"default": SHORT}),
            {},
            "still improving, so try --updates 24",
        ),
        (aiming(lambda x: x, 0.1, lost=lambda _, x: jnp.abs(x) > 0.5), {}, "of the episodes are lost"),
        (aiming(lambda x: x - 0.4, 0.2), {}, "near miss"),
        (aiming(lambda x: x - 5, 0.2), {"smoothness": 0.15}, "--seed or --smoothness 0.05."),
        (aiming(lambda x: x - 5, 0.2), {"smoothness": 0.05}, "check` on the world, and try another --seed."),
    ],
    ids=["cut short", "improving", "lost", "near miss", "far off", "agile already"],
)
def test_a_failed_run_says_what_to_try(world, changes, advice):
    run = spikeloop.train(world, watcher=(log := Log()), **changes)
    assert run.failure and advice in " ".join(run.verdict.advice) and advice in log.messages[-1]


@pytest.mark.slow
def test_a_blind_controller_is_told_that_an_lqr_passes():
    blind = aiming(lambda x: x, 0.01, observe=lambda _, x: {"position": x**2}, recipes=World.recipes)
    run = spikeloop.train(blind, recipe=Slider().recipes()["default"], updates=6, watcher=Log())
    assert (
        run.lqr["goal"]["settled"] == 1 and "LQR that sees the whole state passes" in run.verdict.advice[-1]
    )


@pytest.mark.slow
def test_no_command_says_learned_of_a_world_with_no_goal(command, tmp_path):
    (tmp_path / "plant.py").write_text("from toys import Slider\nworld = Slider()\n")
    lines = "train plant.py", "train plant.py --seed 1 --json", "sweep plant.py --seeds 1"
    results = [command(line) for line in lines]
    for status, *streams in results:
        assert status == 0 and "learned" not in "".join(streams) and "nothing" in "".join(streams)
    verdict = json.loads(results[1][1])["verdict"]
    assert verdict["cost"] < verdict["idle_cost"] and not verdict["has_goal"]
    # Scripts read the JSON, so its key is the same in every world.
    sweep = json.loads(command("sweep plant.py --seeds 1 --json")[1])
    assert sweep["settings"][0]["learned"]["value"] == 1 and sweep["has_goal"] is False
