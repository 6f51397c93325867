"""Tables of measured figures beside their targets."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple


class Column(NamedTuple):
    title: str
    key: str
    style: str
    meets: Callable[[float, float], bool] | None = None
    target: float = 0


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_table(title: str, columns: Sequence[Column], rows: Iterable[tuple[int, Mapping[str, Any]]]) -> int:
    """A row for each seed, in Markdown. Returns the number of misses."""
    print_row(title, *(column.title for column in columns))
    print_row(*["---"] * (1 + len(columns)))
    signs: dict[object, str] = {operator.le: "≤ ", operator.ge: "≥ "}
    print_row("target", *(signs[c.meets] + c.style.format(c.target) if c.meets else "" for c in columns))
    misses = 0
    for seed, figures in rows:
        cells = []
        for column in columns:
            value = figures[column.key]
            missed = column.meets is not None and (value is None or not column.meets(value, column.target))
            misses += missed
            cells.append(("never" if value is None else column.style.format(value)) + " **missed**" * missed)
        print_row(seed, *cells)
    print()
    return misses
