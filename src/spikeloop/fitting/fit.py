"""A fit from start to end: read the logs, estimate, validate, write."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import jax
import numpy as np

from spikeloop._util.compiling import training_context
from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import require_writable, write_together
from spikeloop._util.streams import KEY_SHAPE
from spikeloop.checks.contract import check_contract, check_declarations
from spikeloop.controller.signals import value_count
from spikeloop.core.simulated_world import is_live
from spikeloop.core.world import World, with_values
from spikeloop.fitting.estimator import Estimator
from spikeloop.fitting.forecast import forecast, held_out_errors
from spikeloop.fitting.inputs import InputModel
from spikeloop.fitting.intervals import estimates_of
from spikeloop.fitting.log import read_log
from spikeloop.fitting.model import Model
from spikeloop.fitting.remarks import misfit_of, notes_on
from spikeloop.fitting.resampling import Episode
from spikeloop.fitting.residuals import patterned_residuals
from spikeloop.fitting.result import Fit, plot_beside
from spikeloop.fitting.unknowns import as_imperfections, unknowns_of
from spikeloop.worlds import WorldSource, find_world

MOST_VALUES = 150
"""Of a world's state and readings together."""
MOST_SLOPES = 4e7
"""Steps times the square of those values. The fit keeps several arrays of that size."""

LogSource = str | PathLike[str]


def fit(
    world: WorldSource,
    log: LogSource | Sequence[LogSource],
    parameters: str | Sequence[str] | Mapping[str, float | None],
    *,
    known: Mapping[str, float] | None = None,
    columns: Mapping[str, str] | None = None,
    rate: float | None = None,
    out: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Fit:
    """Find a world's parameters from a log of readings and actions.

    Args:
        world: A world, its Python file, or the name of a built-in one.
        log: A CSV file, or several of one machine.
        parameters: The names to fit: the world's, `action_delay`, `action_lag` or `dead_band`. As a mapping,
            it gives the value that each starts from, in place of the world's.
        known: Values of others, which are taken as they are given.
        columns: The log's heading for a reading, an action or `time`, where that is not its name.
        rate: Rows per second, in place of a column of times. With neither, one row is one step.
        out: A JSON file for the result. The plot goes beside it, as a PNG. Without it nothing is written.
        overwrite: Replace those files if they exist.
    """
    paths = [Path(each) for each in ([log] if isinstance(log, str | PathLike) else log)]
    files = [] if out is None else [Path(out), plot_beside(Path(out))]
    if files:
        require_writable(*files, overwrite=overwrite)
    if not paths:
        raise SpikeloopError("Give a log to fit.")
    if rate is not None and not 0 < rate < math.inf:
        raise SpikeloopError(f"The rate is in rows per second, so it cannot be {rate:g}.")
    names = [parameters] if isinstance(parameters, str) else parameters
    starts = names if isinstance(names, Mapping) else dict.fromkeys(names)
    world, inputs = _prepared(find_world(world), starts, known or {})
    logs = [read_log(path, world, columns or {}, rate) for path in paths]
    stretches = [each for log in logs for each in log.stretches]
    _require_room(world, sum(np.ptp(each.times) for each in stretches) / world.dt)
    with _fitting_context():
        model = Model(world, [each.name for each in inputs.unknowns[inputs.own]])
        estimator = Estimator(model, [Episode.of(world, each) for each in stretches], inputs)
        outcome = estimator.run()
        estimates, loose = estimates_of(inputs.unknowns, outcome)
        patterned, notes = patterned_residuals(world, outcome), notes_on(outcome)
        # This comes last, since it takes the trajectories on past the part that was fitted.
        found, horizon = forecast(estimator, outcome)
    held_out, poor = held_out_errors(estimator, outcome, found, horizon)
    wandering = not outcome.settled and all(each.determined for each in estimates.values())
    misfit = misfit_of(poor, patterned, wandering)
    result = Fit(
        world=world.name,
        parameters=estimates,
        known=dict(inputs.known),
        fits=not misfit,
        problems=[*loose, *misfit],
        notes=[*(each for log in logs for each in log.notes), *notes],
        held_out=held_out,
    )
    if files:
        from spikeloop.fitting.plot import plot

        contents = result.model_dump_json(indent=2).encode(), plot(world, found, held_out)
        write_together(dict(zip(files, contents, strict=True)), overwrite=overwrite)
    return result


@contextmanager
def _fitting_context() -> Iterator[None]:
    """A filter takes one small step after another, which a GPU would only slow down."""
    with (
        training_context(),
        jax.enable_x64(True),
        jax.default_device(jax.devices("cpu")[0]),
        np.errstate(over="ignore", invalid="ignore"),
    ):
        yield


def _prepared(
    world: World, starts: Mapping[str, float | None], known: Mapping[str, float]
) -> tuple[World, InputModel]:
    """The world with its known values, once it is sure that it can be fitted."""
    check_declarations(world)
    if is_live(world):
        raise SpikeloopError(
            f"{world.name} is a Gymnasium environment, whose state and parameters a fit cannot set. Write "
            "the machine as a world, or as a MuJoCo model."
        )
    unknowns, known = unknowns_of(world, starts, known)
    world = with_values(world, as_imperfections(world, known).parameters)
    with jax.enable_x64(False):
        check_contract(world, [each.name.partition("[")[0] for each in unknowns if each.of_world])
    if not _size_of(world) - value_count(world.readings) > 0 or _size_of(world) > MOST_VALUES:
        raise SpikeloopError(
            f"A fit takes a state of real numbers, with at most {MOST_VALUES} values in it and the readings "
            f"together. The {world.name} has {_size_of(world):,}."
        )
    return world, InputModel(unknowns, known)


def _size_of(world: World) -> int:
    leaves = jax.tree.leaves(jax.eval_shape(world.reset, KEY_SHAPE))
    return value_count(world.readings) + sum(
        each.size for each in leaves if jax.dtypes.issubdtype(each.dtype, np.floating)
    )


def _require_room(world: World, steps: float) -> None:
    if steps > (most := min(200_000, int(MOST_SLOPES / _size_of(world) ** 2))):
        raise SpikeloopError(
            f"A fit of the {world.name} takes at most {most:,} steps ({most * world.dt:g} s), and the log "
            f"has {steps:,.0f}. Keep its most varied part."
        )
