"""Results on standard output, as tables or as JSON."""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import pairwise
from typing import TYPE_CHECKING

from spikeloop._util.display import Table, print_blocks, print_table
from spikeloop._util.json_values import json_ready
from spikeloop.core.score_tables import Caption, score_blocks

if TYPE_CHECKING:
    from spikeloop.core.trial import Figure, Score
    from spikeloop.evaluation import Point
    from spikeloop.training.checkup import Checkup
    from spikeloop.training.sweep import Outcome, Sweep
    from spikeloop.training.verdict import Verdict


def print_results(
    caption: Caption,
    scores: Mapping[str, "Score"],
    *,
    as_json: bool,
    lqr: Mapping[str, "Score"] | None = None,
    verdict: "Verdict | None" = None,
) -> None:
    if as_json:
        further = {"lqr": lqr and scores_as_json(lqr), "verdict": verdict and asdict(verdict)}
        given = {name: each for name, each in further.items() if each}
        return print_json(asdict(caption) | {"trials": scores_as_json(scores)} | given)
    print_blocks(score_blocks(caption, scores, lqr))


def print_stress(caption: Caption, name: str, points: Sequence["Point"], *, as_json: bool) -> None:
    if as_json:
        listed = [
            {"value": each.value, "holds": each.holds, "trials": scores_as_json(each.scores)}
            for each in points
        ]
        return print_json(asdict(caption) | {"sweep": name, "points": listed})
    print_blocks(caption.flaws(but=name))
    for trial, score in points[0].scores.items():
        print(f"{caption}, {trial}")
        rows = [
            [f"{each.value:g}", *each.scores[trial].figures.values(), "holds" if each.holds else "breaks"]
            for each in points
        ]
        print_table(Table([name, *(figure.label for figure in score.figures.values()), ""], rows))
    ordered = sorted(points, key=lambda point: point.value)
    turns = [
        pair if pair[0].holds else pair[::-1] for pair in pairwise(ordered) if pair[0].holds != pair[1].holds
    ]
    for held, broken in turns:
        print(f"It holds at {name} {held.value:g} and breaks at {broken.value:g}.")
    if not turns:
        print(f"It {'holds' if points[0].holds else 'breaks'} at every {name} that was tried.")


def print_checkup(checkup: "Checkup", *, as_json: bool) -> None:
    if as_json:
        return print_json(
            {
                "world": checkup.world,
                "passed": checkup.passed,
                "findings": [finding._asdict() for finding in checkup.findings],
                "sizes": {name: {"measured": a, "used": b} for name, (a, b) in checkup.sizes.items()},
                "growth": [row._asdict() for row in checkup.growth],
            }
        )
    sizes = [[name, f"{measured:g}", f"{used:g}"] for name, (measured, used) in checkup.sizes.items()]
    print_table(Table(["reading", "measured size", "size in training"], sizes))
    if checkup.growth:
        rows = [[row.window, f"{row.norm:.3g}", f"{row.agreement:.2f}"] for row in checkup.growth]
        print_table(Table(["window", "gradient norm", "agreement between batches"], rows))
    for finding in checkup.findings:
        print(f"{'Fault' if finding.fatal else 'Note'}: {finding.message}\n")
    faults = sum(finding.fatal for finding in checkup.findings)
    print(f"{checkup.world}: {faults or 'no'} fault{'s' * (faults != 1)} found.")


def scores_as_json(scores: Mapping[str, "Score"]) -> dict[str, object]:
    return {name: score.as_json() for name, score in scores.items()}


def print_json(document: Mapping[str, object]) -> None:
    print(json.dumps(json_ready(document), indent=2))


def tell_of(run: "Outcome", left: int) -> None:
    print(
        f"{run.folder}: {run.verdict('done')}{f': {run.failure}' * bool(run.failure)}. {left} to go.",
        file=sys.stderr,
    )


def print_sweeps(sweeps: Sequence["Sweep"], *, as_json: bool) -> None:
    """One world's sweep is shown whole, and those of several as their overview."""
    from spikeloop.training.sweep.tables import overview_blocks, sweep_blocks

    if not as_json:
        return print_blocks(sweep_blocks(sweeps[0]) if len(sweeps) == 1 else overview_blocks(sweeps))
    if len(sweeps) == 1:
        return print_json(_sweep_as_json(sweeps[0]))
    overview = [
        {"world": sweep.world, "setting": each.setting, "trial": sweep.main_trial}
        | _as_json({"learned": each.learned, **each.overview})
        for sweep in sweeps
        for each in sweep.summaries
    ]
    print_json({"sweeps": list(map(_sweep_as_json, sweeps)), "overview": overview})


def _sweep_as_json(sweep: "Sweep") -> dict[str, object]:
    runs = [
        {"setting": run.setting, "seed": run.seed, "folder": run.folder, "failure": run.failure}
        | {"trials": {trial: _as_json(score.figures) for trial, score in run.scores.items()}}
        for run in sweep.runs
    ]
    settings = [
        {"setting": each.setting, "runs": each.runs, **_as_json({"learned": each.learned})}
        | {"trials": {trial: _as_json(means) for trial, means in each.means.items()}}
        for each in sweep.summaries
    ]
    return {"world": sweep.world, "has_goal": sweep.has_goal, "runs": runs, "settings": settings}


def _as_json(figures: Mapping[str, "Figure"]) -> dict[str, object]:
    return {name: {"value": each.value, "interval": each.interval} for name, each in figures.items()}
