"""Tables of numbers as people save them, read row by row so that their size does not matter."""

import csv
import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from spikeloop._util.errors import SpikeloopError

SEPARATORS = ";", "\t", ",", "|", " "
LONGEST_LINE, LONGEST_PREAMBLE = 10_000, 200
NUMERIC_TITLES = 2
"""So many lines of numbers may stand above a header."""
WORDS = {"true": "1", "false": "0"}
MISSING = "", "nan", "-nan", "inf", "-inf", "na", "n/a", "#n/a", "null", "none", "-"
GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,' \u00a0\u202f]\d{3})+")
"""A whole number with thousands separators, or perhaps one with three decimals."""
_BLANK = ' \t\r\n,;|"\u00a0'


class Line(NamedTuple):
    number: int
    text: str

    @property
    def comment(self) -> bool:
        # A spreadsheet's errors, such as #DIV/0! and #N/A, are cells.
        return bool(re.match(r"%|#(?![A-Z/0]+[!?]|N/A)", self.text.lstrip(_BLANK)))


class Table:
    """`patterns` has, for each column that is of use, what its name may be: in lower case, joined by `_`."""

    def __init__(
        self, path: Path, lines: Iterator[Line], patterns: Mapping[str, str], required: Collection[str]
    ) -> None:
        self.path = path
        self.headings: list[str] = []
        """Empty if no line names the required columns."""
        self.columns: dict[str, int] = {}
        top = list(islice(lines, LONGEST_PREAMBLE))
        if any("\0" in line.text for line in top):
            raise SpikeloopError(f"{path} is not UTF-8 text. Save it as CSV.")
        first = self._after_header(top, patterns, required) or self._after_titles(top, required)
        self._lines = chain(top[first:], lines)
        sample = next((line for line in top[first:] if not line.comment), Line(0, ""))
        self._separator = _separator_of(sample.text)
        self.width = len(self.headings or _filled(_cells(sample.text, self._separator)))

    def heading(self, column: str) -> str:
        return self.headings[self.columns[column]]

    def rows(
        self, whole: Collection[str] = (), times: Collection[str] = (), optional: Collection[str] = ()
    ) -> Iterator[tuple[int, dict[str, float]]]:
        """Each row's line number, and its value in each of `columns`.

        In the columns `whole`, 1.000 may be a thousand. It is 1 only if another cell, such as 0.000, shows
        that the point is a decimal one. The columns `times` need that proof only beside bare numbers
        that are all below 1000. A row may leave out a column that is `optional`.
        """
        marks: set[str] = set()
        bare, ungrouped = set[str](), set[str]()
        grouped: dict[str, SpikeloopError] = {}
        decimal, doubt = False, None
        for line in self._lines:
            if line.comment:
                continue
            cells = _cells(line.text, self._separator)
            if len(cells) < self.width or any(cells[self.width :]):
                cut = ". The file may be truncated" * (len(cells) < self.width)
                raise self.fault(line.number, f"has {len(_filled(cells))} cells, not {self.width}{cut}")
            row = {}
            for name, index in self.columns.items():
                if (value := _number(cell := cells[index])) is None:
                    if name in optional and cell.lower() in MISSING:
                        continue
                    if GROUPED.fullmatch(cell):
                        raise self._grouped(line, cell, name)
                    raise self.fault(line.number, f"has {cell[:40]!r} for {name}, which is not a number")
                row[name] = value
                if not (mark := "." * ("." in cell) or "," * ("," in cell)):
                    bare.add(name)
                    ungrouped.update([name] * (abs(value) >= 1000))
                    continue
                marks.add(mark)
                if name in whole and GROUPED.fullmatch(cell):
                    if (value % 1 and not decimal) or name in bare:
                        raise self._grouped(line, cell, name)
                    doubt = doubt or self._grouped(line, cell, name)
                elif not GROUPED.fullmatch(cell):
                    decimal = True
                elif name in times and name not in grouped:
                    grouped[name] = self._grouped(line, cell, name)
                if len(marks) > 1:
                    raise self.fault(line.number, f"has {cell!r}, so decimal points and commas are mixed")
            yield line.number, row
        doubt = doubt or next((each for name, each in grouped.items() if name in bare - ungrouped), None)
        if doubt and not decimal:
            raise doubt

    def fault(self, line: int, text: str) -> SpikeloopError:
        return SpikeloopError(f"{self.path}, line {line}, {text}.")

    def _grouped(self, line: Line, cell: str, name: str) -> SpikeloopError:
        return self.fault(
            line.number,
            f"has {cell[:40]!r} for {name}, which may hold a thousands separator. Save numbers without "
            "those, and whole ones without decimals. If the decimals are meant, name the column for its "
            "unit, and give every cell some",
        )

    def _after_header(self, top: list[Line], patterns: Mapping[str, str], required: Collection[str]) -> int:
        """Of the lines above the numbers, commented or not, the header is the one that fits them best."""
        rows = [at for at, line in enumerate(top) if _has_numbers(line)]
        candidates = []
        for at, line in enumerate(top[: rows[NUMERIC_TITLES] if len(rows) > NUMERIC_TITLES else None]):
            below = next((each.text for each in top[at + 1 :] if not each.comment), "")
            width = len(_filled(_cells(below, _separator_of(below))))
            for separator in SEPARATORS:
                names = _names(line, separator)
                found = {
                    column: [index for index, name in enumerate(names) if re.fullmatch(pattern, name)]
                    for column, pattern in patterns.items()
                }
                known = sum(map(len, found.values()))
                prose = separator == " " != _separator_of(below) and known < len(names)
                if all(found[column] for column in required) and not prose:
                    candidates.append(((len(names) == width, known, not line.comment), at, names, found))
                    break
        if not candidates:
            return 0
        _, at, self.headings, found = max(candidates, key=lambda each: each[0])
        if twice := [column for column in found if len(found[column]) > 1]:
            raise self.fault(top[at].number, f"has two columns for {twice[0]}")
        self.columns = {column: indices[0] for column, indices in found.items() if indices}
        return at + 1

    def _after_titles(self, top: list[Line], required: Collection[str]) -> int:
        first = next((at for at, line in enumerate(top) if _has_numbers(line)), None)
        if first is None:
            raise SpikeloopError(f"{self.path} holds no table of numbers.")
        separator = _separator_of(top[first].text)
        width = len(_filled(_cells(top[first].text, separator)))
        for line in top[:first]:
            # This is no title, but a header that we cannot read, or a spoiled row.
            if len(_names(line, separator)) == width or (
                not line.comment and _numbers_in(line.text, separator) and separator != " "
            ):
                raise self.fault(
                    line.number, f"is neither numbers nor a header that names {', '.join(required)}"
                )
        return first


@contextmanager
def open_table(path: Path, patterns: Mapping[str, str], required: Collection[str]) -> Iterator[Table]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:

        def lines() -> Iterator[Line]:
            for number, text in enumerate(iter(partial(file.readline, LONGEST_LINE), ""), start=1):
                if len(text) == LONGEST_LINE:
                    raise SpikeloopError(f"{path}, line {number}, is too long to be a table's row.")
                if text.strip(_BLANK):
                    yield Line(number, text.rstrip("\r\n"))

        yield Table(path, lines(), patterns, required)


def plain_name(heading: str) -> str:
    """A heading as the patterns see it."""
    return "_".join(re.findall(r"[^\W_]+", heading.lower().replace("°", " deg ").replace("%", " percent")))


def _cells(text: str, separator: str) -> list[str]:
    row = next(csv.reader([text.strip(" ")], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in row]


def _filled(cells: list[str]) -> list[str]:
    """Without the empty ones at the end."""
    return cells[: max((index + 1 for index, cell in enumerate(cells) if cell), default=0)]


def _names(line: Line, separator: str) -> list[str]:
    text = re.sub(r" +(?=[(\[])", "", line.text.lstrip("#% "))
    return list(map(plain_name, _filled(_cells(text, separator))))


def _number(cell: str) -> float | None:
    try:
        value = float(WORDS.get(cell.lower(), cell).replace(",", ".").replace("−", "-").replace("_", "?"))
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def _numbers_in(text: str, separator: str) -> int:
    return sum(_number(cell) is not None for cell in _cells(text, separator))


def _separator_of(text: str) -> str:
    # A comma is a decimal mark wherever a semicolon or a tab divides the cells.
    sure = [separator for separator in ";\t|" if separator in text.strip() and _numbers_in(text, separator)]
    return max(sure or (",", " "), key=lambda separator: _numbers_in(text, separator))


def _has_numbers(line: Line) -> bool:
    """Whether it may be a row, and no title."""
    separator = _separator_of(line.text)
    count = _numbers_in(line.text, separator)
    return not line.comment and count > 1 and 2 * count > len(_filled(_cells(line.text, separator)))
