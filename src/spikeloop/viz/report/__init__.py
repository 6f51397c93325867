"""A page about one controller: its trials, its learning, its neurons, its lesions and its cost."""

import re
from os import PathLike
from pathlib import Path
from typing import Any

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import require_page_name, require_writable, write_together
from spikeloop.controller import Controller, Source, load
from spikeloop.controller.locate import FILE_NAME
from spikeloop.evaluation.setup import Setup
from spikeloop.training.folder import log_of_controller
from spikeloop.viz.report.curves import read_curves
from spikeloop.viz.report.document import document
from spikeloop.viz.report.findings import investigate
from spikeloop.viz.report.numbers import as_text, numbers_of
from spikeloop.viz.report.plots import FILE_NAMES, draw_figures
from spikeloop.worlds import WorldSource

__all__ = ["files_beside", "report"]


def report(
    controller: Source,
    out: str | PathLike[str],
    *,
    world: WorldSource | None = None,
    network: object = None,
    episodes: int | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a page on a controller's trials, learning, neurons, lesions and cost.

    Args:
        controller: As for `evaluate`. A run's folder adds the learning curves.
        out: The page. Its numbers go into NAME.json beside it, and its figures into NAME-figures/.
        world: The world to run it in, in place of its own. Give it if training was passed an object.
        network: As for `load`, to open a run that has a neuron model of your own.
        episodes: The most that any trial or lesion runs, for a world that is slow.
        overwrite: Replace files that exist.

    Returns:
        The numbers, as the JSON file has them.
    """
    page, loaded = Path(out), load(controller, network=network)
    require_page_name(page)
    numbers_file, folder = files_beside(page)
    if folder.exists() and not folder.is_dir():
        raise SpikeloopError(f"{folder} is a file, and the figures need a folder of that name.")
    require_writable(page, numbers_file, overwrite=overwrite)
    earlier = [each for each in folder.glob("*.svg") if re.fullmatch(FILE_NAMES, each.name)]
    require_writable(*earlier or [folder / "any.svg"], overwrite=overwrite)

    curves = None
    if not isinstance(controller, Controller) and Path(controller, FILE_NAME).exists():
        curves = read_curves(log_of_controller(Path(controller)))
    found = investigate(Setup.of(loaded, world), curves, episodes)
    numbers, figures = numbers_of(found), draw_figures(found)
    files = {
        page: document(found, figures).encode(),
        numbers_file: as_text(numbers).encode(),
    } | {folder / name: svg for name, svg in figures.items()}
    # A figure of the replaced report would pass for one of this.
    write_together(files, overwrite=overwrite, obsolete=[each for each in earlier if each not in files])
    return numbers


def files_beside(page: Path) -> tuple[Path, Path]:
    """The file of numbers, and the folder of figures."""
    return page.with_suffix(".json"), page.with_name(f"{page.stem}-figures")
