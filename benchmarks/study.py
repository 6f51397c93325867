"""Many training runs, one on each core of a Linux machine. They are kept, so a stopped study carries on.

A run is known by its recipe and seed alone, so delete `FOLDER` after a change to the trainer or a world.
"""

import hashlib
import json
import math
import multiprocessing
import os
import statistics
import sys
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from measure import flattened

import spikeloop
from spikeloop import Score
from spikeloop._util.files import write_atomically
from spikeloop.training.folder import LOG_NAME, is_finished
from spikeloop.training.job import choose_recipe
from spikeloop.training.validation import total_penalty
from spikeloop.worlds import find_world

FOLDER = Path("runs", "studies")
TUNING_SEED = 100
"""Runs from this seed up make choices, so they are scored on other cases than the benchmark's."""


class Job(NamedTuple):
    world: str
    seed: int
    recipe: str = "default"
    changes: Mapping[str, Any] = {}

    @property
    def folder(self) -> Path:
        """Named after the whole recipe, so that studies share a run and a changed default is trained anew."""
        recipe = choose_recipe(find_world(self.world), self.recipe, dict(self.changes))
        digest = hashlib.sha256(json.dumps(recipe.model_dump(mode="json"), sort_keys=True).encode())
        return FOLDER / f"{self.world}-{digest.hexdigest()[:12]}-{self.seed}"


Result = dict[str, Any]
"""Each figure as `trial.name`, and `penalty`, `median_gradient` and `folder`."""


def run_all(jobs: Iterable[Job]) -> list[Result]:
    context = multiprocessing.get_context("spawn")
    cores, free_cores = os.sched_getaffinity(0), context.SimpleQueue()
    for core in cores:
        free_cores.put(core)
    jobs = list(jobs)
    distinct = {job.folder: job for job in jobs}
    with ProcessPoolExecutor(len(cores), context, _take_a_core, (free_cores,)) as pool:
        results = dict(zip(distinct, pool.map(_run, distinct.values()), strict=True))
    return [results[job.folder] for job in jobs]


def run_groups(groups: Mapping[Any, Sequence[Job]]) -> dict[Any, list[Result]]:
    results = iter(run_all(job for jobs in groups.values() for job in jobs))
    return {name: [next(results) for _ in jobs] for name, jobs in groups.items()}


def each_seed(results: Sequence[Result], key: str, style: str) -> str:
    """One value where all seeds show the same."""
    shown = ["never" if each[key] is None else style.format(each[key]) for each in results]
    return shown[0] if len(set(shown)) == 1 else ", ".join(shown)


def span(results: Sequence[Result], key: str, style: str) -> str:
    """The lowest and the highest."""
    ordered = sorted(results, key=lambda each: math.inf if each[key] is None else each[key])
    return each_seed([ordered[0], ordered[-1]], key, style).replace(", ", " to ")


def figures_of(scores: Mapping[str, Score]) -> Result:
    return flattened({trial: score.as_json() for trial, score in scores.items()})


def _take_a_core(free_cores: Any) -> None:
    os.sched_setaffinity(0, {free_cores.get()})


def _run(job: Job) -> Result:
    folder = job.folder
    kept = folder / "result.json"
    if not kept.exists():
        print(f"Training {job}", file=sys.stderr, flush=True)
        write_atomically(kept, json.dumps(_train(job, folder)).encode(), overwrite=True)
    log = (folder / LOG_NAME).read_text().splitlines()
    norms = [math.inf if (norm := json.loads(line)["gradient_norm"]) is None else norm for line in log]
    return json.loads(kept.read_text()) | {"median_gradient": statistics.median(norms), "folder": folder}


def _train(job: Job, folder: Path) -> Result:
    scores = None
    if not is_finished(folder):
        scores = spikeloop.train(
            job.world, seed=job.seed, recipe=job.recipe, out=folder, **job.changes
        ).scores
    if scores is None or job.seed >= TUNING_SEED:
        scores = spikeloop.evaluate(folder, seed=int(job.seed >= TUNING_SEED))
    validated = [trial.name for trial in find_world(job.world).trials() if trial.validation_episodes]
    return figures_of(scores) | {"penalty": total_penalty({name: scores[name] for name in validated})}
