"""Results on standard output, as tables or as JSON."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import groupby, pairwise
from typing import TYPE_CHECKING, Self

from rich import box
from rich.console import Console
from rich.table import Table

from spikeloop._util.json_values import json_ready
from spikeloop.core.imperfections import describe, imperfections_for

if TYPE_CHECKING:
    from spikeloop.controller import Origin
    from spikeloop.core.trial import Figure, Score
    from spikeloop.evaluation import Point
    from spikeloop.training.checkup import Checkup
    from spikeloop.training.sweep import Outcome, Sweep
    from spikeloop.training.verdict import Verdict

MOST_COLUMNS = 4
"""More trials than this get a row each."""


@dataclass(frozen=True)
class Caption:
    """What stands above a result: what it was measured under. The fields are keys of the JSON."""

    world: str
    trial_seed: int = 0
    silenced: int = 0
    imperfections: Mapping[str, object] = field(default_factory=dict)
    simulator: str | None = None

    @classmethod
    def as_trained(cls, origin: "Origin") -> Self:
        return cls(origin.world, imperfections=imperfections_for(origin.recipe).present())

    def __str__(self) -> str:
        parts = [self.world + (f" in {self.simulator}" if self.simulator else "")]
        parts += [f"trial seed {self.trial_seed}"] if self.trial_seed else []
        parts += [f"{self.silenced} silenced"] if self.silenced else []
        return ", ".join(parts)

    def flaws(self, but: str = "") -> str:
        """The imperfections, as a line to stand above a table."""
        listed = describe(self.imperfections, but)
        return f"With {listed}.\n\n" if listed else ""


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
    print(caption.flaws(), end="")
    columns: dict[str, Score] = {}
    for name, score in scores.items():
        columns |= {name: score} | ({f"{name}, LQR": lqr[name]} if lqr and name in lqr else {})
    _print_scores(caption, columns)
    if lqr:
        print("The LQR ran on the same cases. It sees the whole state, and not only the readings.")


def _print_scores(caption: Caption, scores: Mapping[str, "Score"]) -> None:
    for figures, group in groupby(scores, key=lambda name: list(scores[name].figures)):
        names = list(group)
        rows = [[scores[name].figures[figure] for name in names] for figure in figures]
        table: list[Sequence[object]] = [[caption, *names], *([cells[0].label, *cells] for cells in rows)]
        if len(names) > MOST_COLUMNS:
            table = list(zip(*table, strict=True))
        print_table(table[0], table[1:])


def print_stress(caption: Caption, name: str, points: Sequence["Point"], *, as_json: bool) -> None:
    if as_json:
        rows = [
            {"value": each.value, "holds": each.holds, "trials": scores_as_json(each.scores)}
            for each in points
        ]
        return print_json(asdict(caption) | {"sweep": name, "points": rows})
    print(caption.flaws(but=name), end="")
    for trial, score in points[0].scores.items():
        print(f"{caption}, {trial}")
        print_table(
            [name, *(figure.label for figure in score.figures.values()), ""],
            [
                [f"{each.value:g}", *each.scores[trial].figures.values(), "holds" if each.holds else "breaks"]
                for each in points
            ],
        )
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
    print_table(["reading", "measured size", "size in training"], sizes)
    if checkup.growth:
        rows = [[row.window, f"{row.norm:.3g}", f"{row.agreement:.2f}"] for row in checkup.growth]
        print_table(["window", "gradient norm", "agreement between batches"], rows)
    for finding in checkup.findings:
        print(f"{'Fault' if finding.fatal else 'Note'}: {finding.message}\n")
    faults = sum(finding.fatal for finding in checkup.findings)
    print(f"{checkup.world}: {faults or 'no'} fault{'s' * (faults != 1)} found.")


def scores_as_json(scores: Mapping[str, "Score"]) -> dict[str, object]:
    return {name: score.as_json() for name, score in scores.items()}


def print_json(document: Mapping[str, object]) -> None:
    print(json.dumps(json_ready(document), indent=2))


def print_table(headings: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    table = Table(_printable(headings[0]), box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings[1:]:
        table.add_column(_printable(heading), justify="right")
    for row in rows:
        table.add_row(*map(_printable, row))
    # The width is fixed, so that a narrow terminal never cuts a number short.
    console = Console(markup=False, emoji=False, highlight=False, width=400)
    console.print(table)
    console.print()


def _printable(cell: object) -> str:
    """A file's name must not steer the terminal."""
    return "".join(each if each.isprintable() else "?" for each in str(cell))


def tell_of(run: "Outcome", left: int) -> None:
    print(
        f"{run.folder}: {_verdict(run, 'done')}{f': {run.failure}' * bool(run.failure)}. {left} to go.",
        file=sys.stderr,
    )


def print_sweep(sweep: "Sweep", *, as_json: bool) -> None:
    from spikeloop.training.verdict import HOW_TO_STATE_A_GOAL

    summaries, claim = sweep.summaries, sweep.claim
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
        return print_json(
            {"world": sweep.world, "has_goal": sweep.has_goal, "runs": runs, "settings": settings}
        )

    scored = [run.scores for run in sweep.runs if run.scores]
    for trial in scored[0] if scored else ():
        labels = {name: each.label for scores in scored for name, each in scores[trial].figures.items()}
        rows = []
        for run in sweep.runs:
            cells = _row(labels, run.scores[trial].figures if run.scores else {})
            rows.append([run.folder, _verdict(run, claim), *cells])
        for each in summaries:
            means = _row(labels, each.means.get(trial, {}))
            rows.append([f"mean {each.setting}".strip(), _cell(each.learned), *means])
        print_table([f"{sweep.world}, {trial}", "outcome", *labels.values()], rows)
    if scored:
        print("In brackets are 95% intervals: for a run over its episodes, and for a mean over the seeds.")
    if not sweep.has_goal:
        print("This world states no goal, so nothing says whether a controller is good enough.")
        print(HOW_TO_STATE_A_GOAL)
    for run in sweep.runs:
        if run.failure:
            print(f"{run.folder} {_verdict(run, claim)}: {run.failure}.")


def _verdict(run: "Outcome", claim: str) -> str:
    return claim if not run.failure else "did not learn" if run.scores else "could not run"


def _row(names: Iterable[str], figures: Mapping[str, "Figure"]) -> list[str]:
    """A run that was stored by an earlier release may lack a figure. One that could not run has none."""
    return [_cell(figures[name]) if name in figures else "n/a" * bool(figures) for name in names]


def _cell(figure: "Figure") -> str:
    if not figure.interval or figure.interval[0] == figure.interval[1]:
        return str(figure)
    low, high = (replace(figure, value=end) for end in figure.interval)
    return f"{figure} ({low} to {high})"


def _as_json(figures: Mapping[str, "Figure"]) -> dict[str, object]:
    return {name: {"value": each.value, "interval": each.interval} for name, each in figures.items()}
