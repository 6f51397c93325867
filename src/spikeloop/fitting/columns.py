"""Which column of a log holds the time, each value of the readings, and each action."""

import re
from collections.abc import Collection, Mapping

from spikeloop._util.errors import SpikeloopError, require_known
from spikeloop._util.tables import Table, plain_name
from spikeloop.controller.signals import value_names
from spikeloop.core.world import World

TIME, EPISODE = "the time", "the episode"
SECONDS_IN = {
    "s|secs?|seconds?": 1,
    "ms|msecs?|millis(?:econds)?": 1e-3,
    "[uµμ]s(?:ecs?)?|micros(?:econds)?": 1e-6,
    "ns|nsecs?|nanos(?:econds)?": 1e-9,
    "min|minutes": 60,
}
SPELLINGS = {"radians?": "rad", "degrees?": "deg", "sec(?:ond)?s?": "s", "met(?:er|re)s?": "m", "volts?": "v"}
OTHER_UNITS = "deg(?:rees?)?|dps|rpm|mrad|[kcm]m|in|ft|ms|h|min|g|[km][navw]|kpa|bar|psi|percent|pwm"
"""Those that no world is taken to mean unless it names them."""
UNITS = rf"(?:_(?:{OTHER_UNITS}|{'|'.join(SPELLINGS)}|per|rad|kg|nm|pa|hz|[msnavwkc])?[23²³]?)+|deg(?:rees)?"


class Columns:
    """The patterns by which the table reader finds the columns."""

    def __init__(self, world: World, named: Mapping[str, str], from_one: Collection[str] = ()) -> None:
        """`named` has the user's own headings. The readings in `from_one` count their values from 1."""
        self._world, self._named = world, named
        self.readings, self.actions = value_names(world.readings), [each.name for each in world.actions]
        if both := set(self.readings) & set(self.actions):
            raise SpikeloopError(f"A log cannot tell the reading {min(both)!r} from the action. Rename one.")
        stems = {each.name: (_stem(each.name), each.unit) for each in world.actions}
        for reading in world.readings:
            for index, name in enumerate(value_names([reading])):
                axis = f"|{'xyz'[index]}" if reading.count <= 3 else ""
                place = f"_?(?:{index + (reading.name in from_one)}{axis})" * (reading.count > 1)
                stems[name] = _stem(reading.name) + place, reading.unit
        require_known(named, dict.fromkeys(["time", *self.readings, *self.actions]), "reading or action")
        self._stems = stems | {name: (_stem(named[name]), stems[name][1]) for name in named.keys() & stems}
        self.patterns = {
            name: stem if name in named else f"{stem}(?:_{_stem(unit)}|{UNITS})?"
            for name, (stem, unit) in self._stems.items()
        }
        taken = f"(?!(?:{'|'.join(self.patterns.values())})$)"
        clock = f"(?:t|(?:sample_|elapsed_)?time|time_?stamp|elapsed)(?:_?(?:{'|'.join(SECONDS_IN)}))?"
        clock = f"(?:{clock}|seconds|ms|millis|micros)"
        own_clock = "time" in named.keys() - stems
        self.patterns[TIME] = _stem(named["time"]) if own_clock else taken + clock
        self.patterns[EPISODE] = taken + "(?:episode|run|trial)(?:_id|_number)?"
        self.required = [*self.actions, *(TIME if own_clock and each == "time" else each for each in named)]

    def counted_from_one(self, table: Table) -> list[str]:
        """The readings that have a column with the number of their count."""
        return [
            each.name
            for each in self._world.readings
            if each.count > 1
            and any(re.fullmatch(f"{_stem(each.name)}_?{each.count}({UNITS})?", it) for it in table.headings)
        ]

    def check(self, table: Table) -> None:
        """Refuse a table that has no header, or a column in another unit than the world's."""
        if not table.headings:
            raise SpikeloopError(f"{table.path} needs a header that names {', '.join(self.actions)}.")
        owners: dict[int, str] = {}
        for name, column in table.columns.items():
            if owners.setdefault(column, name) != name:
                raise SpikeloopError(
                    f"In {table.path}, the column {table.heading(name)} could be {owners[column]} or {name}. "
                    "Give each its own with --columns NAME=HEADING."
                )
            if name in self._stems and (given := self._other_unit(name, table.heading(name))):
                raise SpikeloopError(
                    f"{table.path} has {name} in {given.replace('_', ' ')}, and the world takes it in "
                    f"{self._stems[name][1] or 'a unit that it does not name'}. Convert the column, or "
                    "rename it if the two are the same."
                )

    def _other_unit(self, name: str, heading: str) -> str | None:
        stem, unit = self._stems[name]
        if name in self._named:
            ending = re.search(rf"(?:_|(?=deg))((?:{OTHER_UNITS})(?:{UNITS})?)$", heading)
        else:
            ending = re.fullmatch(f"(?>{stem})_?(.+)", heading)
        if not ending:
            return None
        if not unit:
            return (
                ending[1] if any(re.fullmatch(OTHER_UNITS, each) for each in ending[1].split("_")) else None
            )
        return None if _spelling(ending[1]) == _spelling(plain_name(unit)) else ending[1]


def seconds_in(heading: str) -> float:
    """The unit of a column of times, which is the second unless the heading ends in another."""
    ending = re.sub(r"^(timestamp|time|t)(?=.)", "", heading.rpartition("_")[2])
    return next((size for unit, size in SECONDS_IN.items() if re.fullmatch(unit, ending)), 1)


def _stem(name: str) -> str:
    return "_?".join(map(re.escape, plain_name(name).split("_")))


def _spelling(unit: str) -> str:
    for spelling, short in SPELLINGS.items():
        unit = re.sub(f"(?<![^_]){spelling}(?![a-z])", short, unit)
    return re.sub("_|per(?=_)", "", unit).translate(str.maketrans("²³", "23"))
