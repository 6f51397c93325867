"""What `train` promises its caller, beyond the controller."""

import os
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest
from toys import Slider

import spikeloop
from spikeloop import Recipe
from spikeloop.core.recipe import SurrogateName
from spikeloop.surrogate import SURROGATES
from spikeloop.training.keywords import TrainingKeywords
from spikeloop.worlds.options import WorldOptions

TWO_CALLS = """
import os, sys, jax, spikeloop, toys

def settings():
    return dict(jax.config.values), os.environ.get("XLA_FLAGS")

world = toys.Slider()
before = settings()
run = spikeloop.train(world, devices=2)
assert settings() == before
spikeloop.evaluate(run.controller, world=world)
assert settings() == before and "spikeloop.training.distributed" not in sys.modules

events = []
jax.monitoring.register_event_listener(lambda name, **_: events.append(name))
spikeloop.train(world, devices=2, seed=1)
assert events.count("/jax/compilation_cache/cache_hits") >= 2
"""


def test_the_typed_keywords_are_the_recipes_fields_and_the_worlds_options():
    assert set(TrainingKeywords.__annotations__) == {
        *Recipe.model_fields,
        *WorldOptions.__annotations__,
        "fitted",
    }
    assert set(get_args(SurrogateName)) == set(SURROGATES)


@pytest.mark.slow
def test_calls_leave_the_settings_as_they_were_and_a_second_one_finds_its_programs(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("JAX_", "XLA_"))}
    environment["XDG_CACHE_HOME"] = str(tmp_path)
    subprocess.run(
        [sys.executable, "-c", TWO_CALLS], cwd=Path(__file__).parents[1], env=environment, check=True
    )


@pytest.mark.slow
def test_every_surrogate_trains_a_controller_of_its_own():
    runs = [spikeloop.train(Slider(), surrogate=name) for name in SURROGATES]
    assert [run.failure for run in runs] == [None] * 6
    assert len({run.controller.network.hidden[0].weight.tobytes() for run in runs}) == 6
