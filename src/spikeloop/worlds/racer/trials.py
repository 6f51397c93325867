"""The racer's trials: one lap of each of many random tracks, or of each circuit."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from jax import Array

from spikeloop import Episodes, Figure, Score, Trial
from spikeloop.worlds.racer.circuits import Circuit
from spikeloop.worlds.racer.state import SPEED_LAG, TOP_SPEED, RacerState

SHORTEST_TIME, SLOWEST_LAP = 30.0, 2.0
"""A lap is allowed this many seconds, or those that it takes at this many m/s."""
LAPS_FROM_ANYWHERE = 16


def time_allowed(length: np.ndarray) -> np.ndarray:
    return np.maximum(SHORTEST_TIME, length / SLOWEST_LAP)


def finished(state: RacerState) -> Array:
    return (state.covered >= state.track.length) & ~state.lost()


def measure(state: RacerState, action: Array) -> dict[str, Array]:
    return {
        "finished": finished(state),
        "off_road": state.off_road(),
        "events": (state.pixels.on + state.pixels.off).sum(),
        "length": state.track.length,
    }


def score_drives(drives: Episodes) -> Score:
    steps = np.round(time_allowed(drives.at_start["length"]) / drives.dt)
    in_time = np.arange(drives.running.shape[1]) < steps[:, None]
    drives = replace(drives, running=drives.running & in_time)
    times = drives.time_of_first(drives.measured["finished"] & in_time)
    done = np.isfinite(times)
    pace = times / (drives.at_start["length"] / TOP_SPEED + SPEED_LAG)
    off_road = drives.per_step(drives.measured["off_road"])
    # A step reads the events that the step before it left.
    events = np.column_stack([drives.at_start["events"], drives.measured["events"][:, :-1]])
    figures = {
        "drives": Figure("drives", len(times), "{:.0f}"),
        "finished": Figure.count("laps finished", done),
        "median_lap_s": Figure("median lap", np.median(times), "{:.2f} s"),
        "median_pace": Figure("median pace", np.median(pace), "{:.3f}"),
        "off_road": Figure("off the road", off_road, "{:.3%}"),
        "left_road": Figure.count(
            "drives that left the road", (drives.measured["off_road"] & in_time).max(axis=1)
        ),
        "events_per_step": Figure("events per step", drives.per_step(events), "{:.1f}"),
        "spikes_per_step": Figure("spikes per step", drives.per_step(drives.spikes), "{:.1f}"),
    }
    # One step in a thousand off the road weighs as much as 0.01 of pace, and so does 1% of laps lost.
    return Score(figures, done.mean(), penalty=min(np.median(pace), 3) + 10 * off_road + (~done).mean())


def laps(name: str, bend: float, validation_episodes: int, pass_mark: float) -> Trial:
    return Trial(
        name,
        episodes=200,
        seconds=SHORTEST_TIME,
        measure=measure,
        score=score_drives,
        conditions={"bend": bend},
        finished=finished,
        float64=True,
        validation_episodes=validation_episodes,
        pass_mark=pass_mark,
        about=f"One lap of a random track with a bend of {bend}. The network reads only events and speed.",
    )


TRIALS = (laps("standard", 0.9, 16, pass_mark=0.9), laps("hard", 1.8, 32, pass_mark=0))


def circuit_trials(circuits: Sequence[Circuit]) -> tuple[Trial, ...]:
    from_the_line = replace(
        TRIALS[0],
        name="track",
        episodes=len(circuits),
        seconds=float(time_allowed(np.array([each.length for each in circuits])).max()),
        conditions={"start_anywhere": 0},
        variants={each.name: {"circuit": number} for number, each in enumerate(circuits)},
        validation_episodes=0,
        about="One lap of each circuit, from rest on its first point.",
    )
    from_anywhere = replace(
        from_the_line,
        name="anywhere",
        episodes=LAPS_FROM_ANYWHERE,
        conditions={"start_anywhere": 1},
        variants={},
        validation_episodes=LAPS_FROM_ANYWHERE,
        pass_mark=0,
        about="One lap of a random circuit, from rest on a random point.",
    )
    return from_the_line, from_anywhere
