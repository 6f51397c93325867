"""Change one thing in a default recipe, and train each on three seeds."""

from typing import Any

from columns import COLUMNS, SPIKES
from study import TUNING_SEED, Job, each_seed, run_groups, span
from targets import print_header, print_row

SEEDS = range(TUNING_SEED, TUNING_SEED + 3)
CHANGES: dict[str, dict[str, dict[str, Any]]] = {
    "drone": {
        "default: window 150": {},
        **{f"window {steps}": {"window": steps} for steps in (10, 50, 300)},
        "fresh starts": {"episode": 150},
        "no mirror": {"symmetry": "none"},
        "Adam at 0.005": {"optimiser": "adam", "learning_rate": 0.005},
        "no rate penalty": {"rate_weight": 0},
        "no `away`": {"weights": {"away": 0}},
    },
    "racer": {
        "default: window 12": {},
        "window 2": {"window": 2},
        "window 150, batch 8, 300 updates": {"window": 150, "batch": 8, "updates": 300},
        "fresh starts": {"episode": 12},
        "no mirror": {"symmetry": "none"},
        "no camera gradient": {"detach": ("on", "off")},
        "Adam at 0.005": {"optimiser": "adam", "learning_rate": 0.005},
        "no rate penalty": {"rate_weight": 0},
    },
}

if __name__ == "__main__":
    for world, changes in CHANGES.items():
        groups = {
            name: [Job(world, seed, "default", each) for seed in SEEDS] for name, each in changes.items()
        }
        columns = COLUMNS[world] | SPIKES
        print_header(world, *columns, "median gradient")
        for name, results in run_groups(groups).items():
            cells = (each_seed(results, *each) for each in columns.values())
            print_row(name, *cells, span(results, "median_gradient", "{:.2g}"))
        print()
