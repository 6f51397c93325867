"""A sweep's progress, and its tables."""

import math
import sys
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from spikeloop.cli.results import print_json, print_table

if TYPE_CHECKING:
    from spikeloop.core.trial import Figure
    from spikeloop.training.sweep import Outcome, Sweep


def tell_of(run: "Outcome", left: int) -> None:
    print(
        f"{run.folder}: {_verdict(run)}{f': {run.failure}' * bool(run.failure)}. {left} to go.",
        file=sys.stderr,
    )


def print_sweep(sweep: "Sweep", *, as_json: bool) -> None:
    summaries = sweep.summaries
    if as_json:
        runs = [
            {"setting": run.setting, "seed": run.seed, "folder": run.folder, "failure": run.failure}
            | {"trials": {trial: _as_json(score.figures) for trial, score in run.scores.items()}}
            for run in sweep.runs
        ]
        settings = [
            {"setting": each.setting, "runs": each.runs, **_as_json({"learned": each.learned})}
            | {"trials": {trial: _as_json(means) for trial, means in each.means.items()}}
            for each in summaries
        ]
        return print_json({"world": sweep.world, "runs": runs, "settings": settings})

    scores = next((run.scores for run in sweep.runs if run.scores), {})
    for trial, score in scores.items():
        labels, blank = [figure.label for figure in score.figures.values()], [""] * len(score.figures)
        rows = []
        for run in sweep.runs:
            cells = _cells(run.scores[trial].figures.values()) if run.scores else blank
            rows.append([run.folder, _verdict(run), *cells])
        for each in summaries:
            means = _cells(each.means[trial].values()) if each.means else blank
            rows.append([f"mean {each.setting}".strip(), *_cells([each.learned]), *means])
        print_table([f"{sweep.world}, {trial}", "learned", *labels], rows)
    if scores:
        print("In brackets are 95% intervals: for a run over its episodes, and for a mean over the seeds.")
    for run in sweep.runs:
        if run.failure:
            print(f"{run.folder} {_verdict(run)}: {run.failure}.")


def _verdict(run: "Outcome") -> str:
    return "learned" if not run.failure else "did not learn" if run.scores else "could not run"


def _cells(figures: Iterable["Figure"]) -> list[str]:
    def cell(figure: "Figure") -> str:
        if not figure.interval or figure.interval[0] == figure.interval[1]:
            return str(figure)
        low, high = (replace(figure, value=end) for end in figure.interval)
        return f"{figure} ({low} to {high})"

    return list(map(cell, figures))


def _as_json(figures: Mapping[str, "Figure"]) -> dict[str, Any]:
    return {
        name: {"value": each.value if math.isfinite(each.value) else None, "interval": each.interval}
        for name, each in figures.items()
    }
