"""Sweeps: their tables, their sharing of programs, and their survival."""

import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
from flax import linen
from scipy import stats
from toys import Slider

import spikeloop
from spikeloop import SpikeloopError, nn
from spikeloop.cli.results import print_sweeps
from spikeloop.training.sweep import Outcome, Sweep

GRID = {"learning_rate": [0.02, 1e38], "weights.effort": [0.01]}
TESTS = Path(__file__).parents[1]

KILLED_SWEEP = f"""
import os, signal, sys
import spikeloop
from toys import Slider

def ended(outcome, left):
    if left == 3:
        os.kill(os.getpid(), signal.SIGKILL)

spikeloop.sweep(Slider(), seeds=3, grid={GRID}, out=sys.argv[1], ended=ended)
"""


def controllers(folder):
    return {file.relative_to(folder): file for file in folder.rglob("controller.safetensors")}


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    out = tmp_path_factory.mktemp("sweep")
    return out, spikeloop.sweep(Slider(), seeds=3, grid=GRID, out=out)


def test_a_diverging_run_is_listed_and_leaves_the_others_as_they_would_be_alone(whole, tmp_path):
    out, sweep = whole
    assert [bool(run.failure) for run in sweep.runs] == [False] * 3 + [True] * 3
    spikeloop.train(Slider(), seed=2, out=tmp_path)
    for name in ("controller.safetensors", "metrics.jsonl"):
        assert (tmp_path / name).read_bytes() == (out / sweep.runs[2].folder / name).read_bytes()


def test_a_setting_has_students_interval_over_its_seeds(whole):
    costs = [run.scores["cost"]["cost_per_step"] for run in whole[1].runs[:3]]
    good, bad = whole[1].summaries
    expected = stats.ttest_1samp(costs, 0).confidence_interval()
    assert good.means["cost"]["cost_per_step"].interval == pytest.approx(tuple(expected))
    assert (good.learned.value, bad.learned.value) == (1, 0) and 0.3 < good.learned.interval[0] < 0.5


@pytest.mark.slow
def test_a_killed_sweep_redoes_and_loses_nothing(whole, tmp_path):
    assert (
        subprocess.run([sys.executable, "-c", KILLED_SWEEP, tmp_path], cwd=TESTS).returncode
        == -signal.SIGKILL
    )
    finished = [each.parent for each in tmp_path.rglob("outcome.json")]
    before = [(each / "controller.safetensors").stat().st_mtime_ns for each in finished]
    assert 3 <= len(finished) < 6
    (finished[0] / "outcome.json").unlink()
    resumed = spikeloop.sweep(Slider(), seeds=3, grid=GRID, out=tmp_path)
    assert [(each / "controller.safetensors").stat().st_mtime_ns for each in finished] == before
    assert [run.failure for run in resumed.runs] == [run.failure for run in whole[1].runs]
    for name, file in controllers(whole[0]).items():
        assert (tmp_path / name).read_bytes() == file.read_bytes()


def test_seeds_rates_and_prices_share_one_gradient(tmp_path):
    backward_passes = []

    @jax.custom_jvp
    def watched(value):
        return value

    watched.defjvps(lambda change, *_: backward_passes.append(1) or change)

    class Watched(Slider):
        def cost(self, state, action):
            return super().cost(watched(state), action)

    grid = {"learning_rate": [0.01, 0.02], "weights.effort": [0.1, 0.2]}
    sweep = spikeloop.sweep(Watched(), seeds=2, grid=grid, out=tmp_path, updates=4, validations=1)
    assert len({run.scores["cost"]["cost_per_step"] for run in sweep.runs}) == 8 and len(backward_passes) == 1


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"updates": 30}, "updates is 60, not 30"),
        ({"grid": {"learning_rate": [0.02, -1]}}, "learning_rate"),
        ({"grid": {"speed": [1]}}, "Unknown recipe field"),
        ({"grid": {"window": 5}}, "list of values"),
        ({"learning_rate": 0.1}, "both set and in the grid"),
        ({"seeds": 0}, "from 1 to"),
        ({"seeds": 10**9}, "from 1 to"),
    ],
)
def test_other_or_bad_settings_touch_nothing(options, cause, whole):
    before = {file: file.stat().st_mtime_ns for file in whole[0].rglob("*.json*")}
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.sweep(Slider(), **{"seeds": 3, "grid": GRID, "out": whole[0]} | options)
    assert {file: file.stat().st_mtime_ns for file in whole[0].rglob("*.json*")} == before


@pytest.mark.slow
def test_the_command_lists_every_run_even_one_that_could_not_start(command, tmp_path):
    (tmp_path / "slider.py").write_text("from toys import Slider\nworld = Slider()\n")
    line = "sweep slider.py --seeds 2 --grid hidden=16 --grid conditions.reach=1,1e38"
    status, output, _ = command(line)
    assert status == 1 and output.count("/seed-") == 6 and "mean conditions.reach=1.0,hidden=16" in output
    runs = json.loads(command(f"{line} --json")[1])["runs"]
    assert [bool(run["trials"]) for run in runs] == [True, True, False, False]
    assert np.isfinite(runs[0]["trials"]["cost"]["survived"]["interval"]).all()


class Wide(Slider):
    name = "../wide|<b>"


def test_several_worlds_are_ordinary_sweeps_in_subfolders(whole, tmp_path):
    shutil.copytree(whole[0], tmp_path / "slider")
    grid = GRID | {"learning_rate": [0.02]}
    slider, wide = spikeloop.sweep([Slider(), Wide(2.0)], seeds=2, grid=grid, out=tmp_path).sweeps.values()
    assert [run.scores for run in slider.runs] == [run.scores for run in whole[1].runs[:2]]
    assert len(list(tmp_path.glob("*/sweep.json"))) == 2

    counted = [spikeloop.operations(tmp_path / run.folder, world=Wide(2.0)) for run in wide.runs]
    overview, scores = wide.summaries[0].overview, [run.scores["cost"] for run in wide.runs]
    assert counted[0].accumulates != counted[1].accumulates
    assert {name: figure.value for name, figure in overview.items()} == pytest.approx(
        {
            "success": np.mean([score.success for score in scores]),
            "penalty": np.mean([score.penalty for score in scores]),
            "chatter": np.mean([score["chatter"] for score in scores]),
            "accumulates": np.mean([each.accumulates for each in counted]),
            "multiply_accumulates": np.mean([each.multiply_accumulates for each in counted]),
        }
    )


@pytest.mark.parametrize(
    ("worlds", "cause"),
    [
        ([Wide(), "drone"], "In the world drone: .*effort"),
        ([Wide(), Slider(2.0)], "world has changed"),
        ([Wide(), Wide(2.0)], "Two of the worlds are named"),
        ([], "at least one world"),
    ],
)
def test_a_fault_in_any_world_stops_all_before_they_train(worlds, cause, whole, tmp_path):
    shutil.copytree(whole[0], tmp_path / "slider")
    before = set(tmp_path.rglob("*.json*"))
    with pytest.raises(SpikeloopError, match=cause):
        spikeloop.sweep(worlds, seeds=3, grid=GRID, out=tmp_path)
    assert set(tmp_path.rglob("*.json*")) == before


def test_the_folder_of_one_world_takes_no_others(whole):
    with pytest.raises(SpikeloopError, match="holds a sweep of one world"):
        spikeloop.sweep([Slider(), Wide()], seeds=3, grid=GRID, out=whole[0])


@pytest.mark.slow
def test_the_command_compares_worlds_in_one_markdown_table(command, tmp_path):
    (tmp_path / "a.py").write_text("from toys import Slider\nclass B(Slider):\n    name = 'b|c'\n")
    (tmp_path / "b.py").write_text("from toys import Slider\nworld = Slider()\n")
    line = "sweep a.py:B b.py --seeds 2 --grid learning_rate=0.02,1e38"
    status, output, _ = command(line)
    heading, _, *rows = (
        [cell.strip() for cell in each.strip("|").split(" | ")]
        for each in output.splitlines()
        if each.startswith("|")
    )
    assert (
        status == 1 and heading[:2] == ["world", "learning_rate"] and (tmp_path / "runs/a-B+b-sweep").is_dir()
    )
    assert [row[:3] for row in rows] == [
        [world, *rest] for world in (r"b\|c", "slider") for rest in (["0.02", "2 of 2"], ["1e+38", "0 of 2"])
    ]
    document = json.loads(command(f"{line} --json")[1])
    penalty = document["overview"][2]["penalty"]
    half_width = penalty["interval"][1] - penalty["value"]
    assert rows[2][heading.index("penalty")] == f"{penalty['value']:.3g} ± {half_width:.3g}"
    assert [each["world"] for each in document["sweeps"]] == ["b|c", "slider"]


class Halving(nn.Neuron):
    def step(self, state, current):
        membrane = state["membrane"] / 2 + current
        spikes = spikeloop.spike(membrane - 1)
        return {"membrane": membrane * (1 - spikes)}, spikes


@pytest.mark.slow
def test_a_sweep_of_the_users_own_neurons_is_counted_and_opens_again(tmp_path):
    network = linen.Sequential([linen.Dense(16), Halving(), linen.Dense(1), nn.LI(tau=2.0)])
    first, again = (spikeloop.sweep(Slider(), seeds=1, network=network, out=tmp_path) for _ in range(2))
    assert first == again and first.runs[0].failure is None and first.runs[0].operations["accumulates"] > 0


def test_a_retuned_default_cannot_join_a_sweep_of_this_release(whole):
    class Retuned(Slider):
        def recipes(self):
            return {"default": super().recipes()["default"].changed(smoothness=0)}

    with pytest.raises(SpikeloopError, match=r"smoothness is 1\.0, not 0"):
        spikeloop.sweep(Retuned(), seeds=3, grid=GRID, out=whole[0])


def test_a_changed_world_cannot_join_a_sweep(whole):
    class Dearer(Slider):
        def cost(self, state, action):
            return {name: 2 * term for name, term in super().cost(state, action).items()}

    with pytest.raises(SpikeloopError, match="world has changed"):
        spikeloop.sweep(Dearer(), seeds=np.arange(4), grid=GRID, out=whole[0])


def test_a_stored_run_without_chatter_leaves_it_unknown_for_itself_and_for_the_mean(whole, capsys):
    stored = json.loads((TESTS / "stored/release-0.3/sweep/seed-0/outcome.json").read_text())
    new = replace(whole[1].runs[1], setting="", folder="seed-1")
    print_sweeps([Sweep("slider", [Outcome.of_plain(stored), new], False, "cost")], as_json=False)
    heading, _, *rows = (line.strip() for line in capsys.readouterr().out.splitlines()[:5])
    assert heading.endswith("chatter")
    assert [row.split()[-1] for row in rows] == ["n/a", f"{new.scores['cost']['chatter']:.2%}", "n/a"]
