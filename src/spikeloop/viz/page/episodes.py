"""As many episodes of a world's trials as a page has room for."""

import json
from itertools import zip_longest
from typing import Any

import numpy as np

from spikeloop.controller import Controller
from spikeloop.core.world import World
from spikeloop.evaluation.setup import machine_for, trials_for
from spikeloop.evaluation.tracing import Episode, Tracer
from spikeloop.evaluation.trial_runner import TrialRunner
from spikeloop.viz.page.exhibits import packed
from spikeloop.worlds.quadrotor import QuadrotorState

EPISODES, MOST_STEPS = 6, 3000
ROOM = 900_000
"""Bytes, of a page's million."""


def recorded_episodes(controller: Controller, world: World) -> list[dict[str, Any]]:
    """The first cases that `evaluate` scores, taken from each trial in turn."""
    machine = machine_for(controller, world)
    trials = trials_for(controller, machine, (), None)[:EPISODES]
    tracer, by_trial = Tracer(TrialRunner(machine)), []
    for trial in trials:
        count = min(trial.episodes, EPISODES // len(trials))
        episodes = tracer.trace(controller.network, trial, range(count), MOST_STEPS, _pose)
        name = f"{trial.name}, case" if world.trials() else "case"
        by_trial.append([(f"{name} {number}", each) for number, each in enumerate(episodes)])

    kept: list[dict[str, Any]] = []
    for title, episode in filter(None, (each for turn in zip_longest(*by_trial) for each in turn)):
        entry = _entry(controller, title, episode, len(episode.actions))
        while not kept and entry["steps"] > 1 and (size := _size(entry)) > ROOM:
            entry = _entry(controller, title, episode, max(1, int(0.98 * entry["steps"] * ROOM / size)))
        if not kept or _size([*kept, entry]) <= ROOM:
            kept.append(entry)
    return kept


def _pose(states: Any) -> np.ndarray | None:
    return np.dstack([states.position, states.attitude]) if isinstance(states, QuadrotorState) else None


def _entry(controller: Controller, title: str, episode: Episode, steps: int) -> dict[str, Any]:
    def single(values: np.ndarray) -> dict[str, Any]:
        with np.errstate(over="ignore"):
            return packed(values[:steps].astype(np.float32))

    if steps < len(episode.actions) or episode.ending == "cut short":
        title += f" (the first {steps * controller.dt:g} s)"
    elif episode.ending == "lost":
        title += " (lost)"
    return {
        "title": title,
        "steps": steps,
        "readings": [single(values) for values in controller.network.by_reading(episode.readings)],
        "actions": single(episode.actions),
        "spikes": single(episode.outputs),
        "pose": None if episode.kept is None else single(episode.kept),
    }


def _size(data: Any) -> int:
    return len(json.dumps(data))
