"""A sweep's tables: every run in every trial, and the overview that compares settings and worlds."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from spikeloop._util.display import Block, Table
from spikeloop.core.trial import Figure
from spikeloop.training.verdict import HOW_TO_STATE_A_GOAL

if TYPE_CHECKING:
    from spikeloop.training.sweep.outcomes import Outcome, Sweep

OVERVIEW_HEADINGS = {
    "success": "success",
    "penalty": "penalty",
    "chatter": "chatter",
    "accumulates": "ACs",
    "multiply_accumulates": "MACs",
}
OVERVIEW_NOTE = (
    "These are means over the seeds, failed runs too, with the half-widths of their 95% intervals.\n"
    "Success, penalty (lower is better) and chatter are of the main trial: {trials}.\n"
    "ACs and MACs are the accumulates and multiply-accumulates of a step."
)
RETURN_NOTE = "In Gymnasium the penalty is minus the return, and an episode succeeds unless it faults."


def sweep_blocks(sweep: "Sweep") -> Iterator[Block]:
    scored = [run.scores for run in sweep.runs if run.scores]
    if scored:
        yield from (_trial_table(sweep, trial) for trial in scored[0])
        yield "In brackets are 95% intervals: for a run over its episodes, and for a mean over the seeds."
    yield from overview_blocks([sweep])


def overview_blocks(sweeps: Sequence["Sweep"]) -> Iterator[Block]:
    """The sweeps have one grid."""
    if any(run.scores for sweep in sweeps for run in sweep.runs):
        yield _overview_table(sweeps)
        yield OVERVIEW_NOTE.format(trials=", ".join(dict.fromkeys(sweep.main_trial for sweep in sweeps)))
        if any(sweep.scored_by_return for sweep in sweeps):
            yield RETURN_NOTE
    without_goal = [sweep.world for sweep in sweeps if not (sweep.has_goal or sweep.scored_by_return)]
    for name in without_goal:
        world = "This world" if len(sweeps) == 1 else f"The world {name}"
        yield f"{world} states no goal, so nothing says whether a controller is good enough."
    if without_goal:
        yield HOW_TO_STATE_A_GOAL
    for sweep in sweeps:
        for run in sweep.runs:
            if run.failure:
                yield f"{run.folder} {run.verdict(sweep.claim)}: {run.failure}."


def _overview_table(sweeps: Sequence["Sweep"]) -> Table:
    axes, rows = sweeps[0].axes, []
    for sweep in sweeps:
        for summary in sweep.summaries:
            passed = f"{round(summary.learned.value * summary.runs)} of {summary.runs}"
            means = (_with_half_width(summary.overview.get(name), name) for name in OVERVIEW_HEADINGS)
            rows.append([sweep.world, *_values_in(summary.setting, axes), passed, *means])
    claim = " or ".join(dict.fromkeys(sweep.claim for sweep in sweeps))
    return Table(["world", *axes, claim, *OVERVIEW_HEADINGS.values()], rows, 1 + len(axes), markdown=True)


def _values_in(setting: str, axes: Sequence[str]) -> Sequence[str]:
    found = re.match(",".join(f"{re.escape(axis)}=(.*)" for axis in axes), setting, re.DOTALL)
    assert found
    return found.groups()


def _with_half_width(figure: Figure | None, name: str) -> str:
    # The counts go without theirs, so that the table fits a page.
    if figure is None or figure.interval is None or name.endswith("accumulates"):
        return str(figure or "n/a")
    return f"{figure} ± {replace(figure, value=figure.interval[1] - figure.value)}"


def _trial_table(sweep: "Sweep", trial: str) -> Table:
    def figures(run: "Outcome") -> Mapping[str, Figure]:
        return run.scores[trial].figures if run.scores else {}

    labels = {name: each.label for run in sweep.runs for name, each in figures(run).items()}
    rows = [[run.folder, run.verdict(sweep.claim), *_cells(labels, figures(run))] for run in sweep.runs]
    for each in sweep.summaries:
        means = _cells(labels, each.means.get(trial, {}))
        rows.append([f"mean {each.setting}".strip(), _with_interval(each.learned), *means])
    return Table([f"{sweep.world}, {trial}", "outcome", *labels.values()], rows)


def _cells(names: Iterable[str], figures: Mapping[str, Figure]) -> list[str]:
    """A run that was stored by an earlier release may lack a figure. One that could not run has none."""
    return [_with_interval(figures[name]) if name in figures else "n/a" * bool(figures) for name in names]


def _with_interval(figure: Figure) -> str:
    if not figure.interval or figure.interval[0] == figure.interval[1]:
        return str(figure)
    low, high = (replace(figure, value=end) for end in figure.interval)
    return f"{figure} ({low} to {high})"
