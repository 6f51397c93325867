"""As many episodes of a world's trials as a page has room for."""

import json
from functools import partial
from itertools import zip_longest

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.types import PyTree
from spikeloop._util.user_errors import user_errors
from spikeloop.controller import Controller
from spikeloop.core.world import World
from spikeloop.evaluation.setup import Setup
from spikeloop.evaluation.tracing import Episode
from spikeloop.viz.layers import raster_of
from spikeloop.viz.page.views import View, packed

EPISODES, MOST_STEPS = 6, 3000
ROOM = 900_000
"""The episodes may take so many of a page's million bytes."""


def recorded_episodes(setup: Setup) -> list[View]:
    """The first cases that `evaluate` scores, taken from each trial in turn."""
    controller, world, episode_recorder = setup.controller, setup.world, setup.episode_recorder
    trials, by_trial = setup.trials()[:EPISODES], []
    for trial in trials:
        count = min(trial.episodes, EPISODES // len(trials))
        episodes = episode_recorder.trace(
            controller.network, trial, range(count), MOST_STEPS, partial(_poses, world)
        )
        name = f"{trial.name}, case" if world.trials() else "case"
        by_trial.append([(f"{name} {number}", each) for number, each in enumerate(episodes)])

    kept: list[View] = []
    for title, episode in filter(None, (each for turn in zip_longest(*by_trial) for each in turn)):
        entry = _entry(controller, title, episode, steps := len(episode.actions))
        while not kept and steps > 1 and (size := _size(entry)) > ROOM:
            steps = max(1, int(0.98 * steps * ROOM / size))
            entry = _entry(controller, title, episode, steps)
        if not kept or _size([*kept, entry]) <= ROOM:
            kept.append(entry)
    return kept


def _poses(world: World, states: PyTree) -> np.ndarray | None:
    with user_errors(f"{type(world).__name__}.poses_in_space"):
        poses = world.poses_in_space(states)
        if poses is not None and np.shape(poses)[2:] != (7,):
            raise SpikeloopError("It must give seven values on the last axis: a position and a quaternion.")
    return poses


def _entry(controller: Controller, title: str, episode: Episode, steps: int) -> View:
    def single(values: np.ndarray) -> View:
        with np.errstate(over="ignore"):
            return packed(values[:steps].astype(np.float32))

    if steps < len(episode.actions) or episode.ending == "cut short":
        title += f" (the first {steps * controller.dt:g} s)"
    elif episode.ending == "lost":
        title += " (lost)"
    network = controller.network
    layers = list(zip(network.hidden, network.by_layer(episode.outputs), strict=True))
    spikes = [outputs.sum(axis=1) for layer, outputs in layers if layer.neurons.spiking]
    return {
        "title": title,
        "steps": steps,
        "readings": [single(values) for values in network.by_reading(episode.readings)],
        "actions": single(episode.actions),
        "rasters": [single(raster_of(layer, outputs)) for layer, outputs in layers],
        "spikes": single(np.sum(spikes, axis=0)) if spikes else None,
        "pose": None if episode.kept is None else single(episode.kept),
    }


def _size(data: object) -> int:
    return len(json.dumps(data))
