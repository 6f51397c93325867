"""Score against spikes per step as the sparsity weight rises, as a table and as the manual's figure."""

from functools import partial
from pathlib import Path

from columns import COLUMNS
from matplotlib.figure import Figure
from study import Job, Result, each_seed, run_groups
from targets import print_header, print_row

from spikeloop._util.style import as_svg

SEEDS = range(2)
WEIGHTS = (0, 1, 3, 10, 30)
FIGURE = Path(__file__).parent.parent / "docs" / "images" / "sparsity.svg"
SPIKES = "standard.spikes_per_step"


def plot(groups: dict[float, list[Result]], figure: Figure) -> None:
    figure.set_figheight(3.2)
    for axes, title in zip(figure.subplots(1, 2), ("median time (s)", "final distance (m)"), strict=True):
        key, _ = COLUMNS["drone"][title]
        for weight, results in groups.items():
            points = [(each[SPIKES], each[key]) for each in results if each[key] is not None]
            axes.plot([x for x, _ in points], [y for _, y in points], "o", label=f"{weight:g}")
        axes.set(title=title, xlabel="spikes per step", xlim=(0, None))
    axes.legend(title="sparsity weight")


if __name__ == "__main__":
    groups = run_groups(
        {each: [Job("drone", seed, "default", {"sparsity": each}) for seed in SEEDS] for each in WEIGHTS}
    )
    columns = {"spikes a step": (SPIKES, "{:.1f}")} | COLUMNS["drone"]
    print_header("sparsity", *columns)
    for weight, results in groups.items():
        print_row(weight, *(each_seed(results, *each) for each in columns.values()))
    FIGURE.write_bytes(as_svg(partial(plot, groups)))
