"""The event file has the log's points, each once, whatever became of the run."""

import json
import shutil
import struct
import sys

import pytest
from tensorboardX.proto.event_pb2 import Event
from toys import Log, Slider

import spikeloop
from spikeloop import SpikeloopError


def curves(folder):
    """A record is its length, a checksum, an event and another checksum."""
    found = {}
    for file in sorted(folder.glob("*tfevents*")):
        data = file.read_bytes()
        while data:
            (length,) = struct.unpack_from("<Q", data)
            event, data = Event.FromString(data[12 : 12 + length]), data[16 + length :]
            for value in event.summary.value:
                found.setdefault(value.tag, []).append((event.step, value.simple_value))
    return found


def assert_curves_are_the_logs(folder, updates):
    lines, found = list(map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())), curves(folder)
    assert len(lines) == updates
    expected = {
        "loss": [(line["update"], line["loss"]) for line in lines],
        "cost/offset": [(line["update"], line["cost"]["offset"]) for line in lines],
        "firing_rates/layer_1": [(line["update"], line["firing_rates"][0]) for line in lines],
        "validation/cost/cost_per_step": [
            (line["update"], line["validation"]["cost"]["cost_per_step"])
            for line in lines
            if "validation" in line
        ],
    }
    for tag, points in expected.items():
        assert found[tag] == [pytest.approx(point) for point in points]


class Interrupter(Log):
    def updated(self, metrics):
        if metrics["update"] == 27:
            raise KeyboardInterrupt


@pytest.fixture(scope="module")
def stopped_once(tmp_path_factory):
    out = tmp_path_factory.mktemp("stopped")
    with pytest.raises(KeyboardInterrupt):
        spikeloop.train(Slider(), out=out, tensorboard=True, watcher=Interrupter())
    return out


@pytest.fixture
def stopped(stopped_once, tmp_path):
    return shutil.copytree(stopped_once, tmp_path / "run")


def test_a_resumed_run_carries_on_its_curves_and_doubles_no_point(stopped):
    assert_curves_are_the_logs(stopped, 27)
    spikeloop.train(Slider(), out=stopped)
    assert_curves_are_the_logs(stopped, 60)


def test_an_overwritten_run_leaves_no_points_and_spares_the_files_of_others(stopped):
    others = stopped / "events.out.tfevents.1.host"
    others.touch()
    shorter = {"out": stopped, "overwrite": True, "updates": 5, "watcher": Log()}
    spikeloop.train(Slider(), seed=1, tensorboard=True, **shorter)
    assert_curves_are_the_logs(stopped, 5)
    spikeloop.train(Slider(), **shorter)
    assert list(stopped.glob("*tfevents*")) == [others]


@pytest.mark.slow
def test_a_sweep_writes_curves_for_finished_and_diverging_runs_too(command, tmp_path):
    (tmp_path / "slider.py").write_text("from toys import Slider\nworld = Slider()\n")
    line = "sweep slider.py --seeds 1 --updates 6 --out runs --grid learning_rate=0.02"
    command(line)
    assert not list(tmp_path.rglob("*tfevents*"))
    for _ in range(2):
        command(f"{line},1e38 --tensorboard")
    assert_curves_are_the_logs(tmp_path / "runs/learning_rate=0.02/seed-0", 6)
    assert curves(tmp_path / "runs/learning_rate=1e+38/seed-0")["skipped_updates"][-1][1] > 0


@pytest.mark.parametrize("line", ["train drone", "sweep drone --seeds 1"])
def test_a_missing_extra_is_named_before_any_work(line, command, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    status, _, errors = command(f"{line} --tensorboard")
    assert status == 2 and "spikeloop[tensorboard]" in errors and not list(tmp_path.iterdir())


def test_curves_need_a_folder():
    with pytest.raises(SpikeloopError, match="give `out`"):
        spikeloop.train(Slider(), tensorboard=True)
