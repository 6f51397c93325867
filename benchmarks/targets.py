"""Tables of measured figures beside their targets."""

import argparse
import operator
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple


class Column(NamedTuple):
    title: str
    key: str
    style: str
    meets: Callable[[float, float], bool] | None = None
    target: float = 0


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*titles: str) -> None:
    print_row(*titles)
    print_row(*["---"] * len(titles))


def print_table(
    title: str, columns: Sequence[Column], rows: Iterable[tuple[object, Mapping[str, Any]]]
) -> int:
    """A row for each seed or setting, in Markdown. Returns the number of misses."""
    print_header(title, *(column.title for column in columns))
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


def run_benchmark(
    summary: str | None,
    worlds: Collection[str],
    seeds: int,
    benchmark: Callable[[str, list[int], list[str]], int],
) -> None:
    """Parse the command line, call `benchmark` for each world, and exit with 1 if it missed a target."""
    parser = argparse.ArgumentParser(description=summary, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--worlds", nargs="+", choices=worlds, default=list(worlds))
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(seeds)))
    parser.add_argument("flags", nargs="*", help="After --, for `spikeloop train`.")
    options = parser.parse_args()
    misses = sum(benchmark(world, options.seeds, options.flags) for world in options.worlds)
    print(f"{misses} targets missed.")
    sys.exit(1 if misses else 0)
