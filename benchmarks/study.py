"""Many training runs, as sweeps. They are kept, so a stopped study carries on.

A sweep knows its world and recipe, but not the trainer, so delete `FOLDER` after a change to that.
"""

import hashlib
import json
import math
import statistics
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from measure import flattened

import spikeloop
from spikeloop import Score
from spikeloop.training.sweep import Outcome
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
    def sweep_folder(self) -> Path:
        """Jobs that differ only in their seeds share a sweep, even across studies."""
        digest = hashlib.sha256(json.dumps(dict(self.changes), sort_keys=True).encode())
        return FOLDER / f"{self.world}-{self.recipe}-{digest.hexdigest()[:12]}"


Result = dict[str, Any]
"""Each figure as `trial.name`, and `penalty`, `median_gradient` and `folder`."""


def run_all(jobs: Iterable[Job]) -> list[Result]:
    results = []
    for out, group in groupby(jobs, lambda job: job.sweep_folder):
        job, *others = group
        print(f"Training into {out}", file=sys.stderr, flush=True)
        seeds = [each.seed for each in (job, *others)]
        sweep = spikeloop.sweep(job.world, seeds=seeds, out=out, recipe=job.recipe, **job.changes)
        results += [_result(job.world, out / run.folder, run) for run in sweep.runs]
    return results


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


def _result(world: str, folder: Path, run: Outcome) -> Result:
    if not run.scores:
        sys.exit(f"{folder} could not run: {run.failure}.")
    scores = spikeloop.evaluate(folder, seed=1) if run.seed >= TUNING_SEED else run.scores
    validated = {
        trial.name: scores[trial.name] for trial in find_world(world).trials() if trial.validation_episodes
    }
    log = (folder / "metrics.jsonl").read_text().splitlines()
    norms = [math.inf if (norm := json.loads(line)["gradient_norm"]) is None else norm for line in log]
    further = {
        "penalty": total_penalty(validated),
        "median_gradient": statistics.median(norms),
        "folder": folder,
    }
    return figures_of(scores) | further
