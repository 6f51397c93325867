"""The published recipes in full, beside what their authors report. The last weights are the ones scored."""

from study import Job, each_seed, run_all
from targets import print_header, print_row

import spikeloop
from spikeloop.worlds import Racer

LAST = {"validations": 1}
RACER_SEEDS = range(10)
RACER_COLUMNS = {
    "laps of 200": ("standard.finished", "{:.0f}"),
    "with the narrow view": ("narrow_finished", "{:.0f}"),
    "off the road": ("standard.off_road", "{:.1%}"),
    "events a step": ("standard.events_per_step", "{:.0f}"),
    "spikes a step": ("standard.spikes_per_step", "{:.1f}"),
    "median gradient": ("median_gradient", "{:.1e}"),
}
DRONE_ROWS = {
    "arrived": ("100%", "standard.arrived", "{:.1%}"),
    "median time": ("0.93 s", "standard.median_time_s", "{:.2f} s"),
    "median final distance": ("0.016 m", "standard.median_final_distance_m", "{:.3f} m"),
    "`thrown` arrived": ("100%", "thrown.arrived", "{:.1%}"),
}

if __name__ == "__main__":
    print_header("racer seed", *RACER_COLUMNS)
    racers = run_all(Job("racer", seed, "published", LAST) for seed in RACER_SEEDS)
    for seed, result in zip(RACER_SEEDS, racers, strict=True):
        # Its authors scored their racer through the camera that it trained with.
        narrow = spikeloop.evaluate(result["folder"], "standard", world=Racer(narrow_view=1))
        result["narrow_finished"] = narrow["standard"].as_json()["finished"]
        print_row(seed, *(each_seed([result], *column) for column in RACER_COLUMNS.values()))
    print()
    drones = run_all([Job("drone", 0, "published", LAST)])
    print_header("drone", "published", "here, seed 0")
    for name, (published, *column) in DRONE_ROWS.items():
        print_row(name, published, each_seed(drones, *column))
