"""Training and trials take a fit's values, and their uncertainty as spread."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

import jax.numpy as jnp
import pytest

import spikeloop
from spikeloop import Action, Reading, Recipe, SpikeloopError, World
from spikeloop.training.job import resolve_job
from spikeloop.training.sweep.plan import plan


@dataclass(frozen=True)
class Gauge(World):
    """Its cost is made of its parameters, whatever the controller does."""

    mass: float = 1.0
    sides: tuple[float, float] = (10.0, 100.0)

    name, dt, limits = "gauge", 0.1, {"sides": (0, 250)}
    readings, actions = (Reading("level", typical=1),), (Action("flow", "", -1.0, 1.0),)

    def reset(self, key):
        return jnp.ones(())

    def observe(self, state):
        return {"level": state}

    def step(self, state, action, disturbance):
        return 0.5 * state + action[0]

    def cost(self, state, action):
        return {"fixed": self.mass + self.sides[0] + self.sides[1] + 1e-4 * state**2}

    def recipes(self):
        return {"default": Recipe(hidden=(4,), updates=1, batch=4, window=4, spread={"sides": 0.02})}


def fit_file(folder, world="gauge", fits=True, **parameters):
    listed = {name: {"value": value, "interval": interval} for name, (value, *interval) in parameters.items()}
    (folder / "fit.json").write_text(json.dumps({"world": world, "fits": fits, "parameters": listed}))
    return folder / "fit.json"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:This run did not learn")
def test_a_run_trains_and_is_scored_on_the_fitted_machine_and_remembers_it(tmp_path):
    values = {"mass": (2, 1.8, 2.1), "sides[1]": (200, 199, 201), "action_delay": (0.1, 0.09, 0.11)}
    fitted = fit_file(tmp_path, **values)
    run = spikeloop.train(Gauge(), fitted=fitted, out=tmp_path / "run")
    recipe = run.controller.origin.recipe
    assert recipe["parameters"] == {"mass": 2, "sides[1]": 200} and recipe["action_delay"] == 0.1
    assert recipe["spread"] == pytest.approx({"mass": 0.1, "sides": 0.02})

    def cost(**keywords):
        return spikeloop.evaluate(tmp_path / "run", world=Gauge(), **keywords)["cost"]["cost_per_step"]

    assert run.scores["cost"]["cost_per_step"] == cost() == pytest.approx(212, rel=0.01)
    assert cost(perfect=True) == pytest.approx(111, abs=0.01)
    assert cost(perfect=True, fitted=fitted, parameters={"mass": 50}) == pytest.approx(260, rel=0.01)
    (point,) = spikeloop.stress(tmp_path / "run", "mass", [90], world=Gauge())
    assert point.scores["cost"]["cost_per_step"] == pytest.approx(300, rel=0.01)
    assert cost(parameters={"sides": 5}) == pytest.approx(12, rel=0.03)
    # A new fit was made at the world's own values, so the earlier one's do not go with it.
    assert cost(fitted=fit_file(tmp_path, mass=(3, 3, 3))) == pytest.approx(113, rel=0.01)


def recipe_for(world=Gauge(), recipe="default", start=None, **keywords):
    return resolve_job(world, 0, recipe, start, None, keywords).recipe


def test_a_fit_replaces_a_condition_and_its_spread_stays_within_every_limit(tmp_path):
    fitted = fit_file(tmp_path, **{"mass": (2, 2, 2), "sides[1]": (240, 240, 240), "sides[0]": (10, 5, 15)})
    recipe = recipe_for(recipe=Recipe(conditions={"mass": 5}), fitted=fitted)
    assert recipe.conditions == {"mass": 2} and recipe.spread["sides"] == pytest.approx(10 / 240, rel=0.02)
    (run,) = plan(Gauge(), "default", {"fitted": fitted}, {"spread.mass": [0.3]}, [0])
    assert run.recipe.parameters["mass"] == 2 and run.recipe.spread["mass"] == 0.3


def test_training_further_keeps_the_machine_unless_a_fit_describes_it_anew(tmp_path):
    shipped = spikeloop.load("drone")
    trained = shipped.origin.recipe | {"parameters": {"mass": 1.2}, "spread": {"drag": 0.3}}
    start = replace(shipped, origin=replace(shipped.origin, recipe=trained))
    assert recipe_for("drone", "tough", start).parameters == {"mass": 1.2}
    recipe = recipe_for("drone", start=start, fitted=fit_file(tmp_path, "drone", drag=(0.5, 0.49, 0.51)))
    assert recipe.parameters == {"drag": 0.5} and recipe.spread == {"drag": 0.3}


def test_eval_takes_a_fit_and_warns_of_one_that_did_not_fit(command, tmp_path):
    fit_file(tmp_path, "drone", fits=False, mass=(9, 8.1, 9.9))
    status, out, err = command("eval drone --fitted fit.json --trial standard --episodes 4 --json")
    result = json.loads(out)
    assert status == 0 and "did not fit its log" in err
    assert result["imperfections"] == {"parameters": {"mass": 9}, "spread": {"mass": pytest.approx(0.1)}}
    assert result["trials"]["standard"]["arrived"] == 0


def test_a_fit_that_does_not_belong_is_refused(tmp_path):
    with pytest.raises(SpikeloopError, match="of the world 'rig', and this one is 'gauge'"):
        spikeloop.train(Gauge(), fitted=fit_file(tmp_path, "rig", mass=(2, 1, 3)))
    with pytest.raises(SpikeloopError, match="Unknown gauge parameter 'colour'"):
        spikeloop.train(Gauge(), fitted=fit_file(tmp_path, colour=(2, 1, 3)))
    with pytest.raises(SpikeloopError, match="not a file that `spikeloop fit` wrote"):
        spikeloop.train(Gauge(), fitted=Path(__file__))
