"""Which edits make another world, and which do not."""

import importlib
import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from toys import Slider, oval, save_track

import spikeloop
from spikeloop.core.identity import WorldIdentity
from spikeloop.worlds import Drone, Quadrotor, Racer, find_world

PLANT = '''
"""A cart."""
import enum, json, operator, types
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple

import jax, jax.numpy as jnp, numpy as np
from scipy.interpolate import interp1d

import cart_limits
from cart_loose import margins
from cart_parts.friction import drag
from spikeloop import Action, Reading, Score, Trial, World, spike
from spikeloop.surrogate import ATan, Sigmoid

HERE = Path(__file__).parent
LOG = HERE / "log.txt"
GAIN = np.loadtxt(HERE / "gain.txt")
OPTIONS = types.SimpleNamespace(slack=0.11)
BY_NAME = {name: len(name) for name in {"one", "three", "seventeen", "four"}}
SEEN, CALLS = [], 0
CURVE = interp1d([0, 1], [0.21, 0.22])


class State(NamedTuple):
    position: float
    velocity: float


class Grade(enum.Enum):
    TIGHT = 0.12


class Gate:
    __slots__ = ("width",)

    def __init__(self, width):
        self.width = width + 0.13

    def admits(self, final):
        return final < self.width

    def unused(self):
        return 1001


class Ruler:
    @cached_property
    def length(self):
        return 0.24


GATE, RULER = Gate(0.14), Ruler()


def measure(state, action):
    return {"offset": jnp.abs(state.position), "speed": jnp.abs(state.velocity)}


def within(near, far):
    def score(episodes):
        final = episodes.measured["offset"][:, -1]
        return Score({}, np.mean([near < each < far for each in final]), near - far)

    return score


def by_default(episodes, tolerance=0.15, *, pool=np.minimum, compare=operator.lt):
    return Score({}, compare(pool(episodes.spikes, 1), tolerance).mean(), 0)


def gap(first, second):
    return first - second


def allowance(module):
    return module.ALLOWANCE


def by_helpers(episodes):
    limit = OPTIONS.slack + Grade.TIGHT.value + BY_NAME["one"] + CURVE(0.5) + RULER.length
    limit += gap(cart_limits.TOLERANCE, margins.MARGIN) + allowance(cart_limits)
    return Score({}, GATE.admits(limit), Gate(0.0).width)


def by_files(episodes, size="small"):
    limits = json.loads((HERE / "data" / "limits.json").read_text())
    return Score({}, limits["most"], np.loadtxt(f"{HERE}/data/{size}_limit.txt"))


def by_lines(episodes):
    with open(HERE / "LIMIT") as lines:
        return Score({}, float(next(lines)), 0)


@dataclass(frozen=True)
class Cart(World):
    mass: float = 1.0
    sticky: bool = False

    name = "cart"
    dt = 0.05
    readings = (Reading("position", "m", meaning="To the right."),)
    actions = (Action("force", "N", -5.0, 5.0),)
    tolerance = 0.16
    margin = 0.25
    relay = ATan(alpha=3.0)

    def reset(self, key):
        return State(0.5, 0.0)

    def disturb(self, key):
        return 0.01

    def observe(self, state):
        global CALLS
        CALLS += 1
        SEEN.append(1)
        return {"position": state.position}

    def step(self, state, action, disturbance):
        """Semi-implicit."""
        push = GAIN * action[0] - drag(state.velocity) + disturbance
        if self.sticky:
            push = push * 0.17
        velocity = state.velocity + self.dt * self.per_mass(push)
        return State(state.position + self.dt * velocity, velocity)

    def per_mass(self, force):
        return force / self.mass

    def cost(self, state, action):
        return {"offset": state.position**2, "relay": spike(state.position, self.relay)}

    def lost(self, state):
        with open(LOG, "a") as log:
            log.write(f"{self.readings}")
        return state.position > 9.0

    def mirror(self, readings, action):
        return {"position": -readings["position"]}, -action

    def plot_episode(self, figure, states):
        figure.add_subplot(title="Cart")

    def by_attribute(self, episodes):
        return Score({}, self.tolerance, getattr(self, "margin"))

    def trials(self):
        scores = [within(0.0, 0.18), by_default, partial(by_default, tolerance=0.19), self.by_attribute]
        scores += [by_helpers, by_files, by_lines]

        def score(episodes):
            return [each(episodes) for each in (*scores, scores[0])][0]

        return (Trial("park", 10, 2.0, measure, score, conditions={"mass": 2.0}, about="It parks."),)
'''
FILES = {
    "plant.py": PLANT,
    "cart_limits.py": "TOLERANCE = 0.31\nALLOWANCE = 0.32\nUNUSED = 1002\n",
    "cart_loose/margins.py": "MARGIN = 0.33\n",
    "cart_parts/__init__.py": "",
    "cart_parts/friction.py": "from .air import DENSITY\n\ndef drag(speed):\n    return DENSITY * speed\n",
    "cart_parts/air.py": "DENSITY = 0.34\n",
    "gain.txt": "0.35",
    "data/limits.json": '{"most": 0.36}',
    "data/small_limit.txt": "0.37",
    "LIMIT": "0.38",
}


def write(folder, edits=()):
    files = dict(FILES)
    for old, new in dict(edits).items():
        assert any(old in text for text in files.values())
        files = {name: text.replace(old, new) for name, text in files.items()}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / "plant.py"


def identity(world):
    return WorldIdentity.of(find_world(world))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return WorldIdentity.from_text(identity(write(tmp_path_factory.mktemp("cart"))).as_text())


CHANGES = {
    "name": ("name", '"cart"', '"wagon"'),
    "time step": ("dt", "dt = 0.05", "dt = 0.06"),
    "unit": ("readings", '"m",', '"mm",'),
    "typical size": ("readings", '"m",', '"m", 1.0,'),
    "range": ("actions", "-5.0, 5.0", "-5.0, 4.0"),
    "parameter": ("parameter mass", "float = 1.0", "float = 1.5"),
    "start": ("reset", "State(0.5", "State(0.6"),
    "disturbance": ("disturb", "return 0.01", "return 0.02"),
    "reading": ("observe", '"position": state.position', '"position": state.velocity'),
    "end stop": ("step", "State(state.position + ", "State(jnp.minimum(state.position, 50) + "),
    "branch not taken": ("step", "0.17", "0.9"),
    "helper method": ("step", "force / self", "force * self"),
    "package": ("step", "0.34", "0.9"),
    "file read at import": ("step", "0.35", "0.9"),
    "cost": ("cost", "**2", "**4"),
    "surrogate's width": ("cost", "alpha=3.0", "alpha=4.0"),
    "surrogate's shape": ("cost", "= ATan(", "= Sigmoid("),
    "lost": ("lost", "> 9.0", "> 8.0"),
    "mirror": ("mirror", "}, -action", "}, action"),
    "episodes": ("trials", '"park", 10', '"park", 11'),
    "conditions": ("trials", '"mass": 2.0', '"mass": 3.0'),
    "measure": ("trials", "abs(state.position)", "square(state.position)"),
    "what is scored": ("trials", 'measured["offset"]', 'measured["speed"]'),
    "comparison": ("trials", "final < self", "final > self"),
    "closure": ("trials", "0.18", "0.9"),
    "closure's order": ("trials", "near - far", "far - near"),
    "arguments' order": ("trials", "gap(first, second)", "gap(second, first)"),
    "default argument": ("trials", "0.15", "0.9"),
    "partial": ("trials", "0.19", "0.9"),
    "class attribute": ("trials", "0.16", "0.9"),
    "attribute by its text": ("trials", "0.25", "0.9"),
    "NumPy's function": ("trials", "np.minimum", "np.maximum"),
    "Python's function": ("trials", "operator.lt", "operator.gt"),
    "function used twice": ("trials", "by_files, by_lines]", "by_files, by_lines, by_files]"),
    "namespace": ("trials", "0.11", "0.9"),
    "enum": ("trials", "0.12", "0.9"),
    "constructor": ("trials", "width + 0.13", "0.13 + width"),
    "slot": ("trials", "0.14", "0.9"),
    "cached property": ("trials", "0.24", "0.9"),
    "interpolator": ("trials", "0.22", "0.9"),
    "module": ("trials", "0.31", "0.9"),
    "module as an argument": ("trials", "0.32", "0.9"),
    "package with no __init__": ("trials", "0.33", "0.9"),
    "file read when called": ("trials", "0.36", "0.9"),
    "file named in parts": ("trials", "0.37", "0.9"),
    "file with no suffix": ("trials", "0.38", "0.9"),
}


@pytest.mark.parametrize(("part", "old", "new"), CHANGES.values(), ids=CHANGES)
def test_an_edit_that_decides_a_result_is_named(original, tmp_path, part, old, new):
    assert identity(write(tmp_path, {old: new})).change_since(original) == part


NO_CHANGES = {
    "layout": {"        if self": "\n        # Why.\n\n        if self", "(0.5, 0.0)": "(\n0.5,\n0.0,\n)"},
    "docstrings": {'"""Semi-implicit."""': "", "second):": 'second):\n    """A gap."""'},
    "prose": {"To the right.": "East.", "It parks.": "It stops.", 'title="Cart"': 'title="Wagon"'},
    "classes": {"Cart": "Wagon", "State": "Motion", "Gate": "Door", "Grade": "Mark"},
    "functions": {"per_mass": "accelerated", "drag": "resistance", "gap": "less", "admits": "passes"},
    "constants": {"GAIN": "FACTOR", "TOLERANCE": "LEEWAY"},
    "local variables": {"push": "total", "final": "last", "near": "close", "scores": "all_of_them"},
    "unused code": {"1001": "1", "1002": "2", "GATE, RULER =": "def spare(): print(3)\nGATE, RULER ="},
    "annotations": {"gap(first, second)": "gap(first: float, second: float) -> float"},
    "comment in a file read at import": {"0.35": "# The gain.\n0.35"},
}


@pytest.mark.parametrize("edits", NO_CHANGES.values(), ids=NO_CHANGES)
def test_other_edits_leave_the_world_as_it_is(original, tmp_path, edits):
    assert identity(write(tmp_path, edits)) == original


def test_a_world_may_move_and_be_used(original, tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path / "ä b").rename(tmp_path / "ä b" / "renamed.py").parent)
    world = find_world("renamed.py")
    assert identity(world) == original
    world.trials()[0].score(spikeloop.Episodes(0.05, {"offset": np.ones((1, 1))}, {}, np.ones(1), np.ones(1)))
    assert identity(world) == original


def test_an_imported_world_is_the_same_as_its_file(original, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(write(tmp_path).parent)
    try:
        assert identity(importlib.import_module("plant").Cart()) == original
    finally:
        for name in [name for name in sys.modules if re.match("plant$|cart_", name)]:
            del sys.modules[name]


def test_a_module_that_a_score_imports_when_it_is_called_counts(tmp_path, monkeypatch):
    def score(episodes):
        from late_limits import TOLERANCE

        return spikeloop.Score({}, TOLERANCE, 0)

    class Tried(Slider):
        def trials(self):
            return (spikeloop.Trial("park", 1, 1.0, lambda state, action: {}, score),)

    (tmp_path / "late_limits.py").write_text("TOLERANCE = 0.1")
    monkeypatch.syspath_prepend(tmp_path)
    before = identity(Tried())
    assert identity(Tried()) == before
    monkeypatch.setattr("late_limits.TOLERANCE", 0.2)
    assert identity(Tried()).change_since(before) == "trials"


def as_of_another_release(earlier):
    return replace(earlier, toolchain="spikeloop 0.0", exact={})


@pytest.mark.parametrize("edit", ["end stop", "closure", "conditions", "file read when called"])
def test_edits_are_still_found_after_an_upgrade(original, tmp_path, edit):
    part, old, new = CHANGES[edit]
    assert original.change_since(as_of_another_release(original)) is None
    assert identity(write(tmp_path, {old: new})).change_since(as_of_another_release(original)) == part


def test_a_circuit_counts_by_its_shape_and_not_its_place(tmp_path):
    def on(folder, rows):
        (tmp_path / folder).mkdir()
        return identity(Racer().on(save_track(tmp_path / folder / "oval.csv", rows)))

    first, moved, wider = on("a", oval()), on("b", oval()), on("c", oval(half_width=1.2))
    assert moved == first
    assert (
        wider.change_since(first) == wider.change_since(as_of_another_release(first)) == "parameter circuits"
    )


@pytest.mark.slow
def test_another_process_agrees(original, tmp_path):
    program = (
        "import sys; from spikeloop.core.identity import WorldIdentity as W; "
        "from spikeloop.worlds import find_world\n"
        "for each in sys.argv[1:]: print(W.of(find_world(each)).as_text())"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", program, write(tmp_path), "drone", "quadrotor", "racer"],
        cwd=Path(tmp_path.anchor),
        env=os.environ | {"PYTHONHASHSEED": "123"},
        text=True,
    )
    ours = [original, *map(identity, (Drone(), Quadrotor(), Racer()))]
    assert list(map(WorldIdentity.from_text, printed.splitlines())) == ours
