"""The result of a fit, and its file."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Literal

import pydantic

from spikeloop._util.display import Block, Table, as_html
from spikeloop._util.errors import SpikeloopError, first_problem
from spikeloop.controller.signals import with_unit


@dataclass(frozen=True)
class Estimate:
    """One fitted value.

    Attributes:
        value: The likeliest.
        interval: The lowest and the highest, with 95% confidence.
        start: The value that the fit started from.
        determined: False if the log says nothing of it, so that the value means nothing.
    """

    value: pydantic.FiniteFloat
    interval: tuple[pydantic.FiniteFloat, pydantic.FiniteFloat]
    start: float | None = None
    determined: bool = True

    def __post_init__(self) -> None:
        if not self.interval[0] <= self.value <= self.interval[1]:
            raise SpikeloopError(f"the value {self.value:g} is outside its interval")


@dataclass(frozen=True)
class ReadingError:
    """Root mean squares, in the reading's unit.

    Attributes:
        unit: The reading's.
        error: Of the predictions with the fitted values.
        error_before: Of those with the values that the fit started from.
        noise: The sensor's, as the fit estimates it.
        spread: The standard deviation of the reading over the whole log.
    """

    unit: str
    error: float | None
    error_before: float | None
    noise: float
    spread: float


@dataclass(frozen=True)
class HeldOut:
    """How well the world predicts the last fifth of each episode, which was not fitted.

    Attributes:
        seconds: The length of that part.
        horizon: The seconds for which the world runs by itself, before it is given the state again.
        readings: The errors, for each value that the log has.
    """

    seconds: float
    horizon: float
    readings: dict[str, ReadingError]


class Fit(pydantic.BaseModel, frozen=True):
    """What `fit` found. Its file has the same fields, in JSON.

    Attributes:
        version: That of the file's format.
        world: The name of the world.
        parameters: Each fitted `value` with its `interval`, by name.
        known: The values that were given, and not fitted.
        fits: False if the world does not explain the log. The values may then be further off than they say.
        problems: What is wrong with the fit, in sentences. A good one has none.
        notes: What was missing from the log or left out of it, in sentences.
        held_out: The errors on the part of the log that was not fitted.
    """

    version: Literal[1] = 1
    world: str | None = None
    parameters: dict[str, Estimate]
    known: dict[str, pydantic.FiniteFloat] = {}
    fits: bool = True
    problems: list[str] = []
    notes: list[str] = []
    held_out: HeldOut | None = None

    def _repr_html_(self) -> str:
        return as_html(blocks_of(self))


FitSource = Fit | str | PathLike[str]


def load_fit(source: FitSource) -> Fit:
    if isinstance(source, Fit):
        return source
    try:
        return Fit.model_validate_json(Path(source).read_text(encoding="utf-8-sig", errors="replace"))
    except pydantic.ValidationError as error:
        raise SpikeloopError(
            f"{source} is not a file that `spikeloop fit` wrote: {first_problem(error)}."
        ) from None


def plot_beside(out: Path) -> Path:
    if out.suffix.lower() != ".json":
        raise SpikeloopError(f"The result is JSON, so give a name that ends in .json, not {out}.")
    return out.with_suffix(".png")


def blocks_of(fit: Fit) -> list[Block]:
    values = [
        [name, _shown(each.start), f"{each.value:.5g}", "{:.5g} to {:.5g}".format(*each.interval)]
        for name, each in fit.parameters.items()
    ]
    blocks: list[Block] = [Table(["parameter", "start", "fitted", "95% interval"], values)]
    if held_out := fit.held_out:
        errors = [
            [
                with_unit(name, each.unit),
                *map(_shown, (each.error_before, each.error, each.noise, each.spread)),
            ]
            for name, each in held_out.readings.items()
        ]
        blocks += [
            f"Predicting up to {held_out.horizon:.3g} s ahead, in the {held_out.seconds:.4g} s of the log "
            "that were not fitted:",
            Table(["reading", "error at the start", "error when fitted", "sensor noise", "spread"], errors),
        ]
    return [*blocks, *(f"Note: {each}" for each in fit.notes), *(fit.problems or ["The model fits the log."])]


def _shown(value: float | None) -> str:
    return "" if value is None else f"{value:.3g}"
