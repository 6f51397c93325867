"""The manual's way of adding a neuron model, followed in a copy of the package."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import spikeloop

TESTS = Path(__file__).parents[1]
MANUAL = (TESTS.parent / "docs" / "development.md").read_text(encoding="utf-8")

USE = """
import numpy as np, pytest, spikeloop, toys

class Stop(toys.Log):
    def examining(self):
        raise KeyboardInterrupt

with pytest.raises(KeyboardInterrupt):
    spikeloop.train(toys.Slider(), neuron="refractory", learn_tau=True, out="run", watcher=Stop())
assert spikeloop.train(toys.Slider(), neuron="refractory", learn_tau=True, out="run").failure is None
controller = spikeloop.load("run")
controller.self_test()
assert np.ptp(controller.network.hidden[0].neurons.recovery_tau) > 0.01

trial = spikeloop.Trial("slide", 1, 2.0, lambda state, action: {"position": state}, None, float64=True)
episodes = toys.episodes_of(controller, toys.Slider(), trial)
pilot, position = controller.start(), episodes.at_start["position"][0]
for expected in episodes.measured["position"][0]:
    position += 0.05 * pilot.step([position])[0]
    assert position == pytest.approx(expected, abs=1e-9)
assert spikeloop.operations(controller, world=toys.Slider()).footprint_bytes == 4 * (32 + 5 * 16 + 3)

for target in ("c", "c-fixed", "nir"):
    with pytest.raises(spikeloop.SpikeloopError, match="has refractory neurons"):
        spikeloop.export(controller, target, target)
"""


@pytest.mark.slow
def test_one_file_and_one_line_add_a_neuron_model(tmp_path):
    package = shutil.copytree(Path(spikeloop.__file__).parent, tmp_path / "spikeloop")
    folder = package / "controller" / "neurons"
    (folder / "refractory.py").write_text(re.search(r"^```py\n(.*?)^```", MANUAL, re.S | re.M)[1])
    line, table = re.search(r"add `(.*)` to `TRAINABLE_MODELS`", MANUAL)[1], folder / "__init__.py"
    table.write_text(table.read_text().replace("TRAINABLE_MODELS = {", f"TRAINABLE_MODELS = {{{line},"))
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (tmp_path, TESTS)))}
    subprocess.run([sys.executable, "-c", USE], cwd=tmp_path, env=environment, check=True)
