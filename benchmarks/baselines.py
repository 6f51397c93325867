"""The spiking networks beside non-spiking ones of the same size, and the drone beside LQR.

python benchmarks/baselines.py           the table, over seeds 0 to 4
python benchmarks/baselines.py --tune    the search that set the non-spiking recipes, on other draws
"""

import argparse
from dataclasses import asdict
from itertools import product

import lqr
from columns import COLUMNS
from study import TUNING_SEED, Job, Result, figures_of, run_groups, span
from targets import print_header, print_row

import spikeloop
from spikeloop.evaluation.programs import starts_of
from spikeloop.worlds import find_world

SEEDS = range(5)
RATE_FACTORS, TAUS = (0.125, 0.25, 0.5, 1, 2), (0.3, 3)
OPERATIONS = {
    "accumulates": ("accumulates", "{:,.0f}"),
    "multiply-accumulates": ("multiply_accumulates", "{:,.0f}"),
    "activation sparsity": ("activation_sparsity", "{:.0%}"),
}


def compare(world: str) -> None:
    recipes = {"spiking": "default", "non-spiking": "non-spiking"}
    groups = run_groups({name: [Job(world, seed, each) for seed in SEEDS] for name, each in recipes.items()})
    rows = {
        name: [each | asdict(spikeloop.operations(each["folder"])) for each in results]
        for name, results in groups.items()
    }
    if world == "drone":
        rows["LQR"] = [regulator(seed) for seed in SEEDS[:3]]
    columns = COLUMNS[world] | OPERATIONS
    print_header(world, *columns)
    for name, results in rows.items():
        print_row(name, *(span(results, *each) if each[0] in results[0] else "" for each in columns.values()))
    print()


def regulator(seed: int) -> Result:
    gains = lqr.gains_for(lqr.tuned_weights(seed))
    scores = {each.name: lqr.score(gains, each, starts_of(lqr.DRONE, each, 0)) for each in lqr.TRIALS}
    return figures_of(scores) | {"accumulates": 0, "multiply_accumulates": gains.size}


def tune(world: str) -> None:
    rate = find_world(world).recipes()["default"].learning_rate
    groups = run_groups(
        {
            (factor * rate, tau): [
                Job(
                    world,
                    TUNING_SEED,
                    "default",
                    {"neuron": "relu", "learning_rate": factor * rate, "tau": tau},
                )
            ]
            for factor, tau in product(RATE_FACTORS, TAUS)
        }
    )
    columns = COLUMNS[world] | {"penalty": ("penalty", "{:.3f}")}
    print_header(f"{world}: learning rate", "tau", *columns)
    for setting, results in groups.items():
        print_row(*setting, *(span(results, *each) for each in columns.values()))
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--tune", action="store_true")
    study = tune if parser.parse_args().tune else compare
    for world in COLUMNS:
        study(world)
