"""Score against spikes per step as the sparsity weight rises, as a table and as the manual's figure."""

from functools import partial
from pathlib import Path

from columns import COLUMNS
from matplotlib.figure import Figure
from study import Job, Result, each_seed, run_groups
from targets import print_header, print_row

from spikeloop.style import GREEN, PINK, as_svg

SEEDS = range(2)
WEIGHTS = (0, 1, 3, 10, 30)
FIGURE = Path(__file__).parent.parent / "docs" / "images" / "sparsity.svg"
PLOTTED = {"drone": "median time (s)", "racer": "pace"}
SPIKES = "standard.spikes_per_step"


def plot(studies: dict[str, dict[float, list[Result]]], figure: Figure) -> None:
    figure.set_figheight(3.2)
    for axes, (world, groups) in zip(figure.subplots(1, len(studies)), studies.items(), strict=True):
        key, _ = COLUMNS[world][PLOTTED[world]]
        for weight, results in groups.items():
            points = [(each[SPIKES], each[key]) for each in results if each[key] is not None]
            for point in points:
                axes.plot(*point, "o", color=GREEN if weight else PINK)
            if points:
                axes.annotate(f"{weight:g}", points[0], (5, 5), textcoords="offset points")
        axes.set(title=f"{world}, by sparsity weight", xlabel="spikes per step", ylabel=PLOTTED[world])
        axes.set_xlim(left=0)


if __name__ == "__main__":
    studies = {}
    for world in PLOTTED:
        jobs = {each: [Job(world, seed, "default", {"sparsity": each}) for seed in SEEDS] for each in WEIGHTS}
        studies[world] = run_groups(jobs)
        columns = {"spikes a step": (SPIKES, "{:.1f}")} | COLUMNS[world]
        print_header(f"{world}: sparsity", *columns)
        for weight, results in studies[world].items():
            print_row(weight, *(each_seed(results, *each) for each in columns.values()))
        print()
    FIGURE.write_bytes(as_svg(partial(plot, studies)))
