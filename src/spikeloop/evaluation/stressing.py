"""Sweeps one imperfection or parameter, to find where a controller breaks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from spikeloop._util.errors import SpikeloopError, require_known
from spikeloop.controller import Controller, Source, load
from spikeloop.core.imperfect_world import with_imperfections
from spikeloop.core.imperfections import TIMES, Imperfections, imperfections_for
from spikeloop.core.trial import PASS_MARK, Score, Trial
from spikeloop.core.world import World
from spikeloop.evaluation.scoring import evaluate
from spikeloop.evaluation.setup import trials_for, world_for
from spikeloop.worlds import WorldSource, fitted
from spikeloop.worlds.racer.circuits import TrackSource

STEPS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
NOISES = (0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2)
SPREADS = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9)
RATES = (0, 0.1, 0.5, 1, 2, 5, 10, 20, 50)
PIXEL_SHARES = (0, 0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
MOST_VALUES = 100
COST_SLACK = 1.0
"""With only a cost to go by, a controller also breaks once that has risen by this share of itself."""


@dataclass(frozen=True)
class Point:
    """The results at one value of a sweep."""

    value: float
    scores: dict[str, Score]
    holds: bool
    """Whether every trial met its pass mark."""


def stress(
    controller: Source,
    name: str,
    values: Sequence[float] = (),
    trials: str | Sequence[str] = (),
    *,
    world: WorldSource | None = None,
    seed: int = 0,
    silence: int = 0,
    episodes: int | None = None,
    perfect: bool = False,
    track: TrackSource | None = None,
    scale: float | None = None,
    **imperfections: Any,
) -> list[Point]:
    """`evaluate` at each value of `name`, such as `action_delay`, `spread.mass` or the parameter `mass`.

    With no values, an imperfection rises from 0 until the controller breaks. With no trials, those that have
    a pass mark are run. All values meet the same cases.
    """
    controller = load(controller)
    world = fitted(world_for(controller, world), track, scale)
    chosen = trials_for(controller, world, trials, episodes)
    chosen = chosen if trials else [trial for trial in chosen if trial.pass_mark] or chosen[:1]
    ladders, flaws = (
        _ladders(controller, world),
        imperfections_for({} if perfect else controller.origin.recipe, imperfections),
    )
    require_known([name], [*ladders, *world.parameters()], "thing to sweep")
    if len(values) > MOST_VALUES:
        raise SpikeloopError(f"A sweep takes at most {MOST_VALUES} values.")
    if name not in ladders:
        _check_parameter(name, values, chosen)

    def setting(value: float) -> tuple[World, Imperfections]:
        field, _, member = name.partition(".")
        if name not in ladders:
            return world.within_limits({name: value}), flaws
        return world, flaws.changed(**{field: {member: value} if member else value})

    def scores(changed: World, flawed: Imperfections) -> dict[str, Score]:
        options: dict[str, Any] = {"seed": seed, "silence": silence, "episodes": episodes, "perfect": True}
        return evaluate(
            controller, [trial.name for trial in chosen], world=changed, **options, **flawed.present()
        )

    settings: dict[float, tuple[World, Imperfections]] = {}
    for value in map(float, values if len(values) else ladders[name]):
        try:
            with_imperfections(*setting(value), world.readings)
        except SpikeloopError:
            # Our own ladder just ends at the world's limits.
            if len(values) or len(settings) < 2:
                raise
            break
        settings[value] = setting(value)

    highest_cost = None
    if not world.trials():
        usual = scores(world, flaws)["cost"]["cost_per_step"]
        highest_cost = usual + COST_SLACK * abs(usual)
    points: list[Point] = []
    for value, changed in settings.items():
        found = scores(*changed)
        holds = all(found[trial.name].success >= (trial.pass_mark or PASS_MARK) for trial in chosen)
        holds = holds and (highest_cost is None or found["cost"]["cost_per_step"] <= highest_cost)
        points.append(Point(value, found, holds))
        if not (len(values) or holds) and any(point.holds for point in points):
            break
    return points


def _ladders(controller: Controller, world: World) -> dict[str, Sequence[float]]:
    """The values to try for each imperfection."""
    ladders: dict[str, Sequence[float]] = {name: [round(n * world.dt, 12) for n in STEPS] for name in TIMES}
    ladders |= {"relative_noise": NOISES, "threshold_spread": SPREADS, "leak_rate": RATES, "shot_rate": RATES}
    ladders |= {"hot_pixels": PIXEL_SHARES, "dead_pixels": PIXEL_SHARES}
    for reading in controller.network.readings:
        ladders[f"noise.{reading.name}"] = [float(f"{share * reading.scale:.2g}") for share in NOISES]
    return ladders | {f"spread.{parameter}": SPREADS for parameter in world.parameters()}


def _check_parameter(name: str, values: Sequence[float], trials: Sequence[Trial]) -> None:
    for trial in trials:
        if name in trial.conditions:
            raise SpikeloopError(
                f"The {trial.name} trial sets {name} itself, so a sweep would change nothing."
            )
    if not len(values):
        raise SpikeloopError(f"Give the values of {name} to try, with --values. Or sweep spread.{name}.")
