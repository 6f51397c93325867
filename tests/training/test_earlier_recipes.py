"""What release 0.3.0 began carries on with its own recipes, though today's have the same names."""

import json
import shutil
from pathlib import Path

import pytest
from toys import Bare, Log, Slider

import spikeloop
from spikeloop import Recipe, SpikeloopError
from spikeloop.migrations import recipe_fields

pytestmark = pytest.mark.filterwarnings("ignore:This run did not learn")

STORED = Path(__file__).parents[1] / "stored" / "release-0.3"
FLAGS = {"hidden": (2,), "batch": 2, "updates": 10, "validations": 2, "optimiser": "adam"}
THEN = {"neuron": "lif", "feedback": False, "smoothness": 0, "cost_power": 1, "horizon": 0, "beta1": 0.95}
NOTE = "carries on with the recipe that it began with"


def copy_of(name, tmp_path):
    return shutil.copytree(STORED / name, tmp_path / name)


def contents(folder):
    return {each: each.read_bytes() for each in folder.rglob("[!.]*") if each.is_file()}


def has_the_old_recipe(folder):
    return Recipe(**recipe_fields(spikeloop.load(folder).origin.recipe)).model_dump(include=set(THEN)) == THEN


class Stopper(Log):
    def examining(self):
        raise KeyboardInterrupt


def test_a_sweep_opens_whole_every_time_and_refuses_what_contradicts_it(tmp_path):
    out = copy_of("no-recipe-sweep", tmp_path)
    command = FLAGS | {"seeds": 1, "grid": {"clip": [2]}, "out": out}
    runs, stored = contents(out / "clip=2.0"), json.loads((out / "clip=2.0/seed-0/outcome.json").read_text())
    contradictions = [{"updates": 11}, {"smoothness": 1}, {"feedback": True}]
    contradictions += [{"recipe": name} for name in ("tough", "non-spiking", "memory")]
    for _ in range(2):
        for flags in contradictions:
            with pytest.raises(SpikeloopError, match="holds a sweep whose"):
                spikeloop.sweep(Bare(), **command | flags)
        with pytest.warns(UserWarning, match=NOTE):
            (run,) = spikeloop.sweep(Bare(), **command).runs
        assert json.loads(json.dumps(run.as_plain())) == stored | {"operations": run.operations}
    assert run.operations["accumulates"] == spikeloop.operations(out / run.folder, world=Bare()).accumulates
    assert contents(out / "clip=2.0") == runs


@pytest.mark.slow
def test_a_sweep_finishes_its_runs_and_takes_new_seeds_and_values_with_its_own_recipe(tmp_path):
    out = copy_of("no-recipe-sweep", tmp_path)
    begun = (out / "clip=2.0/seed-1/metrics.jsonl").read_text().splitlines()
    for values in ([2], [2, 3], [3]):
        with pytest.warns(UserWarning, match=NOTE):
            runs = spikeloop.sweep(Bare(), seeds=3, grid={"clip": values}, out=out, **FLAGS).runs
        for run in runs:
            assert run.scores, run.failure
            assert has_the_old_recipe(out / run.folder)
    log = (out / "clip=2.0/seed-1/metrics.jsonl").read_text().splitlines()
    assert len(log) == 10 and log[:5] == begun[:5]


@pytest.mark.parametrize(
    ("stored", "flags", "other"),
    [
        ("no-recipe-sweep/clip=2.0/seed-1", {"seed": 1, "clip": 2}, "tough"),
        pytest.param("no-recipe-tough", {"recipe": "tough"}, "non-spiking", marks=pytest.mark.slow),
    ],
)
def test_an_unfinished_run_resumes_every_time_and_refuses_what_contradicts_it(stored, flags, other, tmp_path):
    out, first, second = copy_of(stored, tmp_path), Stopper(), Log()
    command = FLAGS | flags | {"out": out}

    def assert_refused():
        for contradiction in ({"smoothness": 1}, {"recipe": other}):
            with pytest.raises(SpikeloopError, match="holds an unfinished run whose"):
                spikeloop.train(Bare(), **command | contradiction)

    assert_refused()
    with pytest.raises(KeyboardInterrupt):
        spikeloop.train(Bare(), watcher=first, **command)
    assert_refused()
    spikeloop.train(Bare(), watcher=second, **command)
    assert 5 <= first.resumed_after <= 7 and second.resumed_after == 10
    assert NOTE in first.messages[0] and NOTE in second.messages[0] and has_the_old_recipe(out)


def test_a_recipe_that_a_program_spells_out_need_not_name_the_smoothness(tmp_path):
    recipe = Slider().recipes()["default"].changed(hidden=(4,), updates=20, validations=2)
    out = copy_of("sweep", tmp_path)
    with pytest.warns(UserWarning, match=f"{NOTE}, whose smoothness is 0"):
        assert spikeloop.sweep(Slider(), seeds=1, recipe=recipe, out=out).runs[0].scores
    for field in ("smoothness", "clip"):
        with pytest.raises(SpikeloopError, match=f"whose {field}"):
            spikeloop.sweep(Slider(), seeds=1, recipe=recipe.changed(**{field: 3}), out=out)
