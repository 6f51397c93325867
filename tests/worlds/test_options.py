"""A world declares its options, and the functions and commands only pass them through."""

import subprocess
import sys
from dataclasses import dataclass, replace
from types import MappingProxyType

import pytest
from toys import Slider

import spikeloop
from spikeloop import Option, SpikeloopError
from spikeloop.core.imperfections import ImperfectionKeywords, Imperfections
from spikeloop.evaluation.setup import Setup
from spikeloop.worlds import BUILT_IN, Drone, Racer, find_world, is_built_in, open_world


@dataclass(frozen=True)
class Loaded(Drone):
    declared_options = MappingProxyType({"payload": Option(trial="upside-down")})

    def with_options(self, payload):
        return replace(self, mass=self.mass + payload)


@dataclass(frozen=True)
class WetRacer(Racer):
    wet: float = 0.0
    declared_options = Racer.declared_options | {"wet": Option()}


def test_a_users_option_changes_the_world_and_chooses_the_trial():
    scores = spikeloop.evaluate("drone", world=Loaded(), payload=5.0)
    assert list(scores) == ["upside-down"] and scores["upside-down"].success == 0


def test_a_subclass_adds_an_option_to_those_of_the_racer():
    world, rest = open_world(WetRacer(), {"wet": 0.5, "resolution": "8x4", "track": None, "batch": 2})
    assert (world, rest) == (WetRacer(wet=0.5, resolution=(8, 4)), {"batch": 2})


def test_an_option_that_the_world_lacks_is_refused_unless_it_is_none():
    assert open_world(Slider(), {"track": None}) == (Slider(), {})
    with pytest.raises(SpikeloopError, match="no option '"):
        open_world(Slider(), {"resolution": "8x4"})


def test_a_controller_brings_its_resolution_and_takes_no_other():
    shipped = spikeloop.load("racer")
    upright = replace(shipped, origin=replace(shipped.origin, parameters={"resolution": "(12, 24)"}))
    assert Setup.of(upright).world == Setup.of(upright, "racer").world == Racer(resolution=(12, 24))
    with pytest.raises(SpikeloopError, match="keeps the resolution"):
        spikeloop.evaluate("racer", resolution=(12, 24))


def test_a_world_is_built_in_if_only_its_options_differ():
    assert [find_world(name).name for name in BUILT_IN] == list(BUILT_IN)
    assert is_built_in(Racer(resolution=(8, 4))) and is_built_in(Drone())
    assert not any(map(is_built_in, [Racer(bend=2.0), WetRacer(), Loaded(), Slider()]))


def test_the_typed_keywords_are_the_imperfections():
    assert list(ImperfectionKeywords.__annotations__) == list(Imperfections.model_fields)


@pytest.mark.slow
def test_only_the_world_that_is_asked_for_is_imported():
    script = (
        "import sys; from spikeloop.worlds import BUILT_IN, find_world; find_world('drone');"
        "print(*(name for name in BUILT_IN if f'spikeloop.worlds.{name}' in sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "drone\n"


@pytest.mark.slow
@pytest.mark.filterwarnings("error:.*has changed")
@pytest.mark.parametrize("recorded", [False, True])
def test_a_controller_is_scored_with_the_options_that_it_trained_with(recorded, tmp_path):
    (file := tmp_path / "far.py").write_text(
        "import spikeloop, toys\n"
        "class Far(toys.Slider):\n    declared_options = "
        f"{{'reach': spikeloop.Option(recorded={recorded})}}\n"
    )
    run = spikeloop.train(file, reach=3.0, out=tmp_path / "run")
    assert spikeloop.evaluate(tmp_path / "run") == run.scores
    assert (spikeloop.evaluate(tmp_path / "run", world=file) == run.scores) == recorded
