"""The racer's trials: one lap of each of many random tracks."""

import numpy as np
from jax import Array

from spikeloop import Episodes, Figure, Score, Trial
from spikeloop.worlds.racer.state import SPEED_LAG, TOP_SPEED, RacerState


def finished(state: RacerState) -> Array:
    return (state.covered >= state.track.length) & ~state.lost()


def measure(state: RacerState, action: Array) -> dict[str, Array]:
    return {
        "finished": finished(state),
        "off_road": state.place.distance > state.track.half_width,
        "events": (state.pixels.on + state.pixels.off).sum(),
        "length": state.track.length,
    }


def score_drives(drives: Episodes) -> Score:
    times = drives.time_of_first(drives.measured["finished"])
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
        "left_road": Figure.count("drives that left the road", drives.measured["off_road"].max(axis=1)),
        "events_per_step": Figure("events per step", drives.per_step(events), "{:.1f}"),
        "spikes_per_step": Figure("spikes per step", drives.per_step(drives.spikes), "{:.1f}"),
    }
    # One step in a thousand off the road weighs as much as 0.01 of pace, and so does 1% of laps lost.
    return Score(figures, done.mean(), penalty=min(np.median(pace), 3) + 10 * off_road + (~done).mean())


def laps(name: str, bend: float, validation_episodes: int, pass_mark: float) -> Trial:
    return Trial(
        name,
        episodes=200,
        seconds=30.0,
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
