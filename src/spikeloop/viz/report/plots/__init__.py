"""The report's figures."""

from functools import partial

from spikeloop._util.style import WIDTH, as_svg
from spikeloop.viz.report.findings import Findings
from spikeloop.viz.report.plots.episodes import plot_worst
from spikeloop.viz.report.plots.inside import plot_inside, plot_maps
from spikeloop.viz.report.plots.learning import plot_learning
from spikeloop.viz.report.plots.lesions import plot_lesions

FILE_NAMES = r"(learning|episode-\d+|inside|maps|lesions)\.svg"


def draw_figures(found: Findings, width: float = WIDTH) -> dict[str, bytes]:
    """By file name. `width` is in inches."""
    plots = {
        **(
            {"learning": partial(plot_learning, found.curves, found.controller.origin)}
            if found.curves
            else {}
        ),
        **{f"episode-{n}": partial(plot_worst, found, each) for n, each in enumerate(found.results, start=1)},
        "inside": partial(plot_inside, found),
        **({"maps": partial(plot_maps, found)} if found.controller.network.convolutions else {}),
        "lesions": partial(plot_lesions, found.damage, found.world),
    }
    return {f"{name}.svg": as_svg(plot, width) for name, plot in plots.items()}
