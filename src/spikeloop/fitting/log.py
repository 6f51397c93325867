"""Reads a log, and cuts it into stretches in which the machine ran without a break."""

from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.tables import Table, open_table
from spikeloop.core.world import World
from spikeloop.fitting.columns import EPISODE, TIME, Columns, seconds_in

MOST_ROWS = 1_000_000
MOST_STEPS_APART = 25
"""Between one row and the next."""
FEWEST_STEPS = 25
"""A shorter stretch is left out."""
BREAK = 10
"""A pause of so many usual intervals ends a stretch."""
REPEATED = 0.05
"""So many rows may repeat the time of the row before."""
WILD = 3
"""A value is left out if it is so many times the span of its column from its neighbours."""
FAR_OUT_OF_RANGE = 5
"""In widths of an action's range."""


class Stretch(NamedTuple):
    """Rows of a log, in the order of time."""

    times: np.ndarray
    """In seconds."""
    readings: np.ndarray
    """`[row, value]`, with NaN for a value that is missing."""
    actions: np.ndarray
    """`[row, action]`, with the last value where a cell is empty."""


class Log(NamedTuple):
    stretches: list[Stretch]
    notes: list[str]
    """What was assumed or left out, in sentences."""


def read_log(path: Path, world: World, named: Mapping[str, str], rate: float | None) -> Log:
    """`named` has the user's own headings. A `rate`, in rows per second, takes the place of the times."""
    columns = Columns(world, named)
    with open_table(path, columns.patterns, columns.required) as table:
        columns = Columns(world, named, columns.counted_from_one(table))
    names = [TIME, EPISODE, *columns.readings, *columns.actions]
    with open_table(path, columns.patterns, columns.required) as table:
        columns.check(table)
        rows = islice(table.rows(times=[TIME], optional=names[2:]), MOST_ROWS + 1)
        cells = ((line, *(row.get(name, np.nan) for name in names)) for line, row in rows)
        values = np.fromiter(cells, (float, 1 + len(names)))
    if not 1 < len(values) <= MOST_ROWS:
        raise SpikeloopError(f"{path} must have from 2 to {MOST_ROWS:,} rows of numbers.")
    lines, times, episodes = values[:, :3].T
    readings, actions = np.split(values[:, 3:], [len(columns.readings)], axis=1)
    _require_actions(table, world, lines, actions)
    notes = _missing_readings(table, columns.readings, readings)
    if TIME in table.columns and not rate:
        times = times * seconds_in(table.heading(TIME))
    else:
        times = np.arange(len(values)) / (rate or 1 / world.dt)
        notes += [f"{path.name} has no column of times, so a row was taken as {world.dt:g} s."] * (not rate)
    whole = Stretch(times, _without_wild_values(readings), actions)
    stretches = _stretches(path, whole, episodes, world.dt)
    if wild := np.isnan(whole.readings).sum() - np.isnan(readings).sum():
        notes.append(f"Wild values that were left out of {path.name}: {wild:,}.")
    if short := len(times) - sum(each.times.size for each in stretches):
        notes.append(f"Rows of {path.name} that were left out, as too few or incomplete: {short:,}.")
    return Log(stretches, notes)


def _require_actions(table: Table, world: World, lines: np.ndarray, actions: np.ndarray) -> None:
    for action, column in zip(world.actions, actions.T, strict=True):
        if np.isnan(column).all():
            raise SpikeloopError(f"{table.path} has no value for the action {action.name}.")
        beyond = np.abs(column - column.clip(action.low, action.high)) / (action.high - action.low)
        for row in np.flatnonzero(beyond > FAR_OUT_OF_RANGE):
            raise table.fault(
                int(lines[row]),
                f"has {column[row]:g} for {action.name}, whose range is {action.low:g} to {action.high:g}. "
                "Log the actions in the world's units",
            )


def _missing_readings(table: Table, names: list[str], readings: np.ndarray) -> list[str]:
    """A note of them, if there are any."""
    missing = ", ".join(np.array(names)[np.isnan(readings).all(axis=0)])
    if np.isnan(readings).all():
        raise SpikeloopError(
            f"{table.path} has no values of any reading: {missing}. Rename its columns, or give --columns "
            "READING=HEADING."
        )
    unused = [each for place, each in enumerate(table.headings) if place not in table.columns.values()]
    ignored = f" These columns were not used: {', '.join(unused)}." * bool(unused)
    return [f"{table.path.name} has no values of {missing}.{ignored}"] * bool(missing)


def _stretches(path: Path, log: Stretch, episodes: np.ndarray, dt: float) -> list[Stretch]:
    intervals = np.diff(log.times)
    if not (intervals > 0).any():
        raise SpikeloopError(f"The time never rises in {path}. Sort its rows by time.")
    usual = np.median(intervals[intervals > 0])
    if usual > MOST_STEPS_APART * dt:
        raise SpikeloopError(
            f"The rows of {path} are {usual:g} s apart, and the world's step is {dt:g} s. They may be at "
            f"most {MOST_STEPS_APART} steps apart. If its times are not in seconds, call their column "
            "time_ms, time_us or time_ns."
        )
    read = ~np.isnan(log.readings)
    if usual > dt / 2 and np.mean((intervals == 0) & (read[1:] & read[:-1]).any(axis=1)) > REPEATED:
        raise SpikeloopError(
            f"Many rows of {path} share a time, so its clock, which ticks every {usual:g} s, is too coarse. "
            "Log the time with more digits, or give the rows per second with --rate."
        )
    ends = (intervals < 0) | (intervals > BREAK * max(usual, dt)) | (np.abs(np.diff(episodes)) > 0)
    parts = zip(*(np.split(each, np.flatnonzero(ends) + 1) for each in log), strict=True)
    stretches = [_completed(Stretch(*each)) for each in parts]
    kept = [each for each in stretches if each.times.size and np.ptp(each.times) >= FEWEST_STEPS * dt]
    if 2 * sum(each.times.size for each in kept) < log.times.size:
        raise SpikeloopError(
            f"Most of {path} is in stretches of under {FEWEST_STEPS} steps ({FEWEST_STEPS * dt:g} s), which "
            "are too short to fit. A stretch ends where the time goes back or pauses, or the episode changes."
        )
    return kept


def _completed(stretch: Stretch) -> Stretch:
    """With the actions held. It runs from the first row that has every action, to the last reading."""
    rows = np.arange(len(stretch.times))[:, None]
    latest = np.maximum.accumulate(np.where(np.isnan(stretch.actions), -1, rows))
    held = stretch._replace(actions=np.take_along_axis(stretch.actions, latest, axis=0))
    read = ~np.isnan(stretch.readings).all(axis=1)
    between = np.logical_or.accumulate(read) & np.logical_or.accumulate(read[::-1])[::-1]
    return Stretch(*(each[between & (latest >= 0).all(axis=1)] for each in held))


def _without_wild_values(readings: np.ndarray) -> np.ndarray:
    """The fit itself finds smaller outliers, but these would lose it the machine's state."""
    readings = readings.copy()
    for column in readings.T:
        if (rows := np.flatnonzero(~np.isnan(column))).size:
            smooth = median_filter(column[rows], 5, mode="mirror")
            column[rows[np.abs(column[rows] - smooth) > WILD * (np.ptp(smooth) or np.inf)]] = np.nan
    return readings
