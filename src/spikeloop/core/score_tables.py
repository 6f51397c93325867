"""Scores as tables, for a terminal and a notebook alike."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, Self

from spikeloop._util.display import Block, Table, as_html
from spikeloop.core.imperfections import describe, imperfections_for

if TYPE_CHECKING:
    from spikeloop.controller import Origin
    from spikeloop.core.trial import Score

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

    def flaws(self, but: str = "") -> list[str]:
        """The imperfections, as a paragraph to stand above a table, or as none."""
        listed = describe(self.imperfections, but)
        return [f"With {listed}.\n"] if listed else []


class Scores(dict[str, "Score"]):
    """The result of each trial, by name. It is a dict that a notebook shows as a table."""

    def _repr_html_(self) -> str:
        return as_html(score_blocks(Caption(""), self))


def score_blocks(
    caption: Caption, scores: Mapping[str, "Score"], lqr: Mapping[str, "Score"] | None = None
) -> Iterator[Block]:
    """Neighbouring trials that have the same figures share a table."""
    columns: dict[str, Score] = {}
    for name, score in scores.items():
        columns |= {name: score} | ({f"{name}, LQR": lqr[name]} if lqr and name in lqr else {})
    yield from caption.flaws()
    for figures, group in groupby(columns, key=lambda name: list(columns[name].figures)):
        names = list(group)
        rows = [[columns[name].figures[figure] for name in names] for figure in figures]
        table: list[Sequence[object]] = [[caption, *names], *([cells[0].label, *cells] for cells in rows)]
        if len(names) > MOST_COLUMNS:
            table = list(zip(*table, strict=True))
        yield Table(table[0], table[1:])
    if lqr:
        yield "The LQR ran on the same cases. It sees the whole state, and not only the readings."
