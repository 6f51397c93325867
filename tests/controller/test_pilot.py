import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from toys import PAPER_INPUT, PAPER_READOUT, PAPER_SPIKES, one_neuron

import spikeloop
from spikeloop import SpikeloopError

READINGS = [0.5, -0.3, 1.0, 0.0, 0.0, 1.0, 2.0]


def fly(pilot, steps=10):
    return [pilot.step(READINGS).tolist() for _ in range(steps)]


@pytest.mark.parametrize("reset", ["zero", "subtract"])
def test_the_paper_trace(reset):
    pilot = one_neuron(reset).start()
    for current, fired, readout in zip(PAPER_INPUT, PAPER_SPIKES[reset], PAPER_READOUT[reset], strict=True):
        assert pilot.step([current]) == pytest.approx(np.tanh(readout))
        assert pilot.spikes[0].tolist() == [fired]


def test_pilots_never_affect_each_other():
    controller = spikeloop.load("drone")
    alone = fly(controller.start(), 20)
    first, second = controller.start(), controller.start()
    begun = fly(first)
    fly(second, 3)
    second.reset()
    assert begun + fly(first) == alone
    assert fly(second) == begun


def test_readings_by_name_equal_readings_in_order():
    controller = spikeloop.load("drone")
    named = {
        reading.name: value for reading, value in zip(controller.network.readings, READINGS, strict=True)
    }
    pilot = controller.start()
    assert [pilot.step(dict(reversed(named.items()))).tolist() for _ in range(10)] == fly(controller.start())


@pytest.mark.parametrize(
    ("readings", "cause"),
    [
        (READINGS[:6], r"Expected 7 readings \(way_x, way_y, .*spin\)"),
        ([READINGS], r"shape \(1, 7\)"),
        ({"way_x": 1.0}, "way_y"),
        ("fast", "Expected 7 readings"),
        ([*READINGS[:6], np.nan], "spin is nan"),
        ([-np.inf, *READINGS[1:]], "way_x is -inf"),
    ],
)
def test_bad_readings_are_named_and_leave_the_state_alone(readings, cause):
    controller = spikeloop.load("drone")
    pilot = controller.start()
    before = fly(pilot)
    with pytest.raises(SpikeloopError, match=cause):
        pilot.step(readings)
    assert before + fly(pilot) == fly(controller.start(), 20)


def test_with_no_ranges_a_reading_that_would_overflow_is_refused_and_leaves_the_state_alone():
    network = replace(spikeloop.load("drone").network, ranges=None)
    pilot = spikeloop.Pilot(network)
    before = fly(pilot)
    with pytest.raises(SpikeloopError, match="overflow"):
        pilot.step([1.7e308] * 7)
    assert before + fly(pilot) == fly(spikeloop.Pilot(network), 20)


def test_running_exporting_and_help_need_no_jax(tmp_path):
    program = f"""
import sys
sys.modules["jax"] = sys.modules["flax"] = sys.modules["optax"] = None
import spikeloop
from spikeloop.cli.main import main
assert spikeloop.load("racer").start().step([0.0] * 577).shape == (2,)
assert main(["export", "drone", "--to", "nir", "--out", {str(tmp_path / "drone.nir")!r}]) == 0
main(["train", "--help"])
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "--learning-rate" in result.stdout


def test_a_pickled_pilot_carries_on_from_its_state():
    controller = spikeloop.load("drone")
    pilot, (*first, last) = controller.start(), controller.recording.readings
    for readings in first:
        pilot.step(readings)
    assert np.array_equal(pickle.loads(pickle.dumps(pilot)).step(last), pilot.step(last))
