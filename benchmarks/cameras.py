"""The racer with a noisy camera and with a finer one, and a replay's memory. It needs the events extra."""

import operator
import sys
import tempfile
from pathlib import Path

import faery
import numpy as np
from measure import SPIKELOOP, measure_command, measure_process, measure_training
from targets import Column, print_table

SEEDS = range(3)
NOISE = "--camera", "noisy", "--spread", "road_contrast=0.5"
COLUMNS = [
    Column("laps", "standard.finished", "{:.0f}", operator.ge, 198),
    Column("pace", "standard.median_pace", "{:.3f}"),
    Column("off the road", "standard.off_road", "{:.3%}"),
    Column("`hard` laps", "hard.finished", "{:.0f}"),
    Column("events a step", "standard.events_per_step", "{:.0f}"),
    Column("time", "seconds", "{:.0f} s"),
]


def replay_peak(seconds: int) -> float:
    """Of a 640 by 480 sensor that sends half a million events a second."""
    random = np.random.default_rng(0)

    def packet(number: int) -> np.ndarray:
        events = np.zeros(10_000, faery.EVENTS_DTYPE)
        events["t"] = 20_000 * number + 2 * np.arange(len(events))
        events["x"], events["y"], events["on"] = random.integers((640, 480, 2), size=(len(events), 3)).T
        return events

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "noise.aedat4")
        faery.file_encoder.events_to_file(map(packet, range(50 * seconds)), path, (640, 480))
        return measure_process(
            [*SPIKELOOP, "replay", "racer", str(path), "--speed", "3", "--out", f"{path}.csv"]
        )[1]["peak_gb"]


if __name__ == "__main__":
    runs = ((seed, measure_training("racer", "--recipe", "noisy", "--seed", str(seed))) for seed in SEEDS)
    misses = print_table("`noisy` seed", COLUMNS, runs)
    untargeted = [column._replace(meets=None) for column in COLUMNS]
    print_table(
        "shipped, in the same noise", untargeted[:-1], [(0, measure_command("eval", "racer", *NOISE))]
    )
    print_table("48 × 24", untargeted, [(0, measure_training("racer", "--resolution", "48x24"))])
    print(
        f"Replays of 10 and 100 s peak at {1000 * replay_peak(10):.0f} and {1000 * replay_peak(100):.0f} MB."
    )
    sys.exit(min(misses, 1))
