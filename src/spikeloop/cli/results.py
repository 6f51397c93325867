"""Trial results on standard output."""

import json
from collections.abc import Mapping
from itertools import groupby

from rich import box
from rich.console import Console
from rich.table import Table

from spikeloop.trial import Score


def print_results(
    world: str, scores: Mapping[str, Score], *, as_json: bool, seed: int = 0, silence: int = 0
) -> None:
    if as_json:
        trials = {name: score.as_json() for name, score in scores.items()}
        print(
            json.dumps({"world": world, "trial_seed": seed, "silenced": silence, "trials": trials}, indent=2)
        )
        return
    heading = world + (f", trial seed {seed}" if seed else "") + (f", {silence} silenced" if silence else "")
    # A fixed width, so that a narrow terminal never cuts a number short.
    console = Console(markup=False, emoji=False, highlight=False, width=200)
    for figures, group in groupby(scores, key=lambda name: list(scores[name].figures)):
        names = list(group)
        table = Table(heading, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name in names:
            table.add_column(name, justify="right")
        for figure in figures:
            cells = [scores[name].figures[figure] for name in names]
            table.add_row(cells[0].label, *map(str, cells))
        console.print(table)
        console.print()
