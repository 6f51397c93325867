"""The published recipes in full, beside what their authors report. The last weights are the ones scored."""

from study import Job, each_seed, run_all
from targets import print_header, print_row

LAST = {"validations": 1}
RACERS = {
    "seed 1": (Job("racer", 1, "published", LAST), "200"),
    "seed 1, 1,500 updates": (Job("racer", 1, "published", LAST | {"updates": 1500}), "187"),
    "seed 2": (Job("racer", 2, "published", LAST), "2"),
    "seed 3, batch 64": (Job("racer", 3, "published", LAST | {"batch": 64}), "2"),
    "seed 1, learning rate 0.0007": (Job("racer", 1, "published", LAST | {"learning_rate": 0.0007}), "0"),
}
RACER_COLUMNS = {
    "laps here": ("standard.finished", "{:.0f}"),
    "off the road": ("standard.off_road", "{:.2%}"),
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
    *racers, drone = run_all([*(job for job, _ in RACERS.values()), Job("drone", 0, "published", LAST)])
    print_header("drone", "published", "here, seed 0")
    for name, (published, *column) in DRONE_ROWS.items():
        print_row(name, published, each_seed([drone], *column))
    print()
    print_header("racer", "laps published", *RACER_COLUMNS)
    for (name, (_, laps)), result in zip(RACERS.items(), racers, strict=True):
        print_row(name, laps, *(each_seed([result], *column) for column in RACER_COLUMNS.values()))
