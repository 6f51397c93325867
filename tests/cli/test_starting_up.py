"""What a command loads and compiles. How long that takes is a benchmark."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from peer.worlds import Drone as PlainDrone
from peer.worlds import Racer as PlainRacer

import spikeloop
from spikeloop.controller.signals import action_map
from spikeloop.core.camera import PIXEL_SURROGATE
from spikeloop.core.rollout import squash
from spikeloop.core.world import total_cost
from spikeloop.worlds import Drone, Racer


@pytest.mark.parametrize(("line", "heavy"), [("--help", "pydantic"), ("train --help", "numpy")])
def test_help_loads_little(line, heavy):
    command = [sys.executable, "-X", "importtime", "-m", "spikeloop", *line.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "train" in result.stdout and f" {heavy}\n" not in result.stderr and " jax\n" not in result.stderr


@pytest.mark.slow
def test_another_seed_rate_or_price_compiles_nothing_new(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    environment |= {"XDG_CACHE_HOME": str(tmp_path)}

    def programs(options):
        script = f"import spikeloop, toys; spikeloop.train(toys.Slider(), {options})"
        subprocess.run(
            [sys.executable, "-c", script], cwd=Path(__file__).parents[1], env=environment, check=True
        )
        return {each.name for each in tmp_path.rglob("*-cache")}

    first = programs("")
    assert len(first) >= 2 and (tmp_path / "spikeloop/programs").stat().st_mode & 0o77 == 0
    later = programs("seed=5, learning_rate=0.01, updates=70, clip=2, rate_weight=5")
    # A small program is kept only when it happens to take a tenth of a second, so one may be new in kind.
    kinds = {name.partition("-")[0] for name in first}
    assert "jit__gradient" in kinds and not [
        name for name in later - first if name.partition("-")[0] in kinds
    ]


@pytest.mark.parametrize("world", [Drone(), Racer()], ids=lambda world: world.name)
def test_the_peers_worlds_are_ours(world, float64, standard_promotion):
    outputs = np.random.default_rng(0).normal(size=(30, 2))
    sizes = np.repeat([each.typical for each in world.readings], [each.count for each in world.readings])

    def step(states, output):
        action = squash(action_map(world.actions), output)
        ours, (theirs, their_cost) = world.step(states[0], action), plain.step(states[1], output, calm)
        our_cost = total_cost(world.cost(ours, action), world.recipes()["published"].weights)
        return (ours, theirs), [
            (world.flatten(world.observe(ours)) / sizes, our_cost),
            (plain.observe(theirs), their_cost),
        ]

    start = jax.jit(world.reset)(jax.random.key(0))
    if world.name == "drone":
        plain, calm = PlainDrone(), (np.zeros(3), False, np.zeros(2))
        same = start._asdict()
    else:
        plain, calm = PlainRacer(lambda x: spikeloop.spike(x, PIXEL_SURROGATE)), None
        same = jax.jit(plain.start)(start.track.table[:, :2], 0.0, 0.0, 0.0)
    for ours, theirs in zip(*jax.jit(lambda: jax.lax.scan(step, (start, same), outputs)[1])(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)


def test_playing_and_replaying_the_shipped_controllers_need_no_jax(tmp_path):
    (tmp_path / "events.csv").write_text("t,x,y,p\n1000,3,4,1\n30000,5,6,0\n")
    script = (
        "import sys; sys.modules['jax'] = None; from spikeloop.cli.main import main;"
        "sys.exit(main('play --out page.html'.split())"
        " or main('replay racer events.csv --speed 2 --sensor 24x12'.split()))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    assert {"page.html", "events-actions.csv"} <= {each.name for each in tmp_path.iterdir()}
