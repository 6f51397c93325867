"""Where a controller breaks: as an imperfection or a parameter is swept, or as neurons are silenced."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NoReturn, Unpack

import numpy as np

from spikeloop._util.errors import SpikeloopError, require_known
from spikeloop._util.streams import Stream, checked_seed
from spikeloop.controller import Controller, Network, Source, load
from spikeloop.core.imperfect_world import with_imperfections
from spikeloop.core.imperfections import ACTUATOR_FLAWS, CHANCES, SENSOR_FLAWS, TIMES, size_of
from spikeloop.core.simulated_world import is_scored_by_return
from spikeloop.core.trial import PASS_MARK, Score, Trial
from spikeloop.core.world import World, scalar_parameters
from spikeloop.evaluation.setup import Setup, SetupKeywords
from spikeloop.evaluation.trial_runner import TrialRunner
from spikeloop.worlds import WorldSource

STEPS = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
NOISES = (0, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2)
SPREADS = (0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9)
RANGE_SHARES = (0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4)
CHANCE_STEPS = (0, 0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 0.8, 0.9)
OUTLIER_SIZES = (0.5, 1, 2, 5, 10, 20, 50, 100)
RATES = (0, 0.1, 0.5, 1, 2, 5, 10, 20, 50)
PIXEL_SHARES = (0, 0.001, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)
SMALLER = (0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
"""The shares of a ladder's first flaw that are tried, if that already breaks the controller."""
MOST_VALUES = 100
EPISODES_AT_ONCE = 2048
COST_SLACK = 1.0
"""With only a cost to go by, a controller also breaks once that has risen by this share of itself."""
RETURN_SLACK = 0.1
"""With only a return to go by, it breaks once it has lost this share of its gain over doing nothing."""


@dataclass(frozen=True)
class Point:
    """The results at one value of `stress`.

    Attributes:
        value: The value of the imperfection or parameter.
        scores: The result of each trial, by name.
        holds: Whether every trial met its pass mark.
    """

    value: float
    scores: dict[str, Score]
    holds: bool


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
    **keywords: Unpack[SetupKeywords],
) -> list[Point]:
    """Score a controller at several values of one imperfection or parameter, all on the same cases.

    Args:
        controller: A controller, its file, a run's folder, or a built-in world's name for the shipped one.
        name: What to vary, such as `action_delay`, `spread.mass` or the parameter `mass`.
        values: The values to try. With none, an imperfection rises from 0 until the controller breaks.
            If its first size already does, smaller ones are tried.
        trials: The name of a trial, or several. By default, those that have a pass mark are run.
        world: The world to run it in, in place of its own. Give it if training was passed an object.
        seed: Draws other cases. The benchmark's are those of seed 0.
        silence: How many random neurons to silence, a new set in each episode.
        episodes: How many episodes to run, in place of each trial's own number.
        perfect: Leave out the imperfections that the controller trained with.
        **keywords: The world's options, such as the racer's `track` and `scale`, and imperfections, as in
            `action_delay=0.02`.

    Returns:
        The results at each value.
    """
    setup = Setup.of(controller, world, keywords, perfect=perfect)
    return stress_points(setup, name, values, trials, seed=seed, silence=silence, episodes=episodes)


def stress_points(
    setup: Setup,
    name: str,
    values: Sequence[float],
    trials: str | Sequence[str],
    *,
    seed: int,
    silence: int,
    episodes: int | None,
) -> list[Point]:
    """`stress`, for a setup that is already made."""
    world, chosen = setup.world, setup.trials(trials, episodes)
    chosen = chosen if trials else [trial for trial in chosen if trial.pass_mark] or chosen[:1]
    ladders = _ladders(setup.controller, world)
    if name not in ladders and name not in world.parameters() | scalar_parameters(world):
        _refuse(name, ladders, world)
    if len(values) > MOST_VALUES:
        raise SpikeloopError(f"A sweep takes at most {MOST_VALUES} values.")
    if name not in ladders:
        _check_parameter(name, values, chosen)
    if name == "outlier_size" and not {"outliers", "outlier_chance"} & setup.imperfections.present().keys():
        raise SpikeloopError("There are no outliers whose size could be swept. Give --outlier-chance too.")

    def setup_at(value: float) -> Setup:
        field, _, member = (name if name in ladders else f"parameters.{name}").partition(".")
        change = {field: {member: value} if member else value}
        return replace(setup, imperfections=setup.imperfections.changed(**change))

    def scores(changed: Setup) -> dict[str, Score]:
        return changed.scores([trial.name for trial in chosen], seed=seed, silence=silence, episodes=episodes)

    setups: dict[float, Setup] = {}
    for value in map(float, values if len(values) else ladders[name]):
        try:
            changed = setup_at(value)
            with_imperfections(changed.world, changed.imperfections, world.readings)
        except SpikeloopError:
            # Our own ladder just ends at the world's limits.
            if len(values) or len(setups) < 2:
                raise
            break
        setups[value] = changed

    highest_cost = least_return = None
    if not world.trials():
        usual = scores(setup)["cost"]["cost_per_step"]
        highest_cost = usual + COST_SLACK * abs(usual)
    elif is_scored_by_return(world):
        # A return has no natural zero, so it is measured from that of doing nothing.
        network, seed = setup.controller.network, checked_seed(seed)
        usual = setup.runner.score(network, chosen[0], Stream.TRIAL, seed, silence)["mean_return"]
        nothing = setup.runner.idle_score(network, chosen[0], seed)["mean_return"]
        least_return = usual - RETURN_SLACK * abs(usual - nothing)

    def point_at(value: float, changed: Setup) -> Point:
        found = scores(changed)
        holds = all(found[trial.name].success >= (trial.pass_mark or PASS_MARK) for trial in chosen)
        holds = holds and (highest_cost is None or found["cost"]["cost_per_step"] <= highest_cost)
        holds = holds and (least_return is None or found[chosen[0].name]["mean_return"] >= least_return)
        return Point(value, found, holds)

    points: list[Point] = []
    for value in list(setups):
        # Each setup is let go with its compiled programs.
        points.append(point_at(value, setups.pop(value)))
        if not (len(values) or points[-1].holds) and any(point.holds for point in points):
            break
    if len(values):
        return points
    for value in _smaller_values(name, points):
        points.append(point_at(value, setup_at(value)))
        if points[-1].holds:
            break
    return sorted(points, key=lambda point: point.value)


def _smaller_values(name: str, points: Sequence[Point]) -> list[float]:
    """None unless the flaw itself breaks the controller at every size so far. A time begins at one step."""
    if name in TIMES or any(point.holds == bool(point.value) for point in points):
        return []
    least = min(point.value for point in points if point.value)
    return [float(f"{share * least:.2g}") for share in SMALLER]


def _ladders(controller: Controller, world: World) -> dict[str, Sequence[float]]:
    """The values to try for each imperfection."""
    ladders: dict[str, Sequence[float]] = {name: [round(n * world.dt, 12) for n in STEPS] for name in TIMES}
    ladders |= {"threshold_spread": SPREADS, "leak_rate": RATES, "shot_rate": RATES}
    ladders |= {"hot_pixels": PIXEL_SHARES, "dead_pixels": PIXEL_SHARES}
    ladders["outlier_size"] = OUTLIER_SIZES
    for flaws, signals, shares in (
        (SENSOR_FLAWS, controller.network.readings, NOISES),
        (ACTUATOR_FLAWS, controller.network.actions, RANGE_SHARES),
    ):
        for flaw, common in flaws.items():
            ladders[common] = CHANCE_STEPS if flaw in CHANCES else shares
            for signal in signals:
                amounts = [float(f"{share * size_of(signal):.2g}") for share in shares]
                ladders[f"{flaw}.{signal.name}"] = CHANCE_STEPS if flaw in CHANCES else amounts
    return ladders | {f"spread.{parameter}": SPREADS for parameter in world.parameters()}


def _refuse(name: str, ladders: Collection[str], world: World) -> NoReturn:
    """There are too many things to sweep to list them all, so those that go by name stand as one."""
    kinds = dict.fromkeys(SENSOR_FLAWS, "reading") | dict.fromkeys(ACTUATOR_FLAWS, "action")
    kinds["spread"] = "parameter"
    field, _, member = name.partition(".")
    if field in kinds and member:
        members = [each.removeprefix(f"{field}.") for each in ladders if each.startswith(f"{field}.")]
        require_known([member], members, f"{world.name} {kinds[field]}")
    fields = dict.fromkeys(each.partition(".")[0] for each in ladders)
    choices = [f"{each}.{kinds[each].upper()}" if each in kinds else each for each in fields]
    raise SpikeloopError(
        f"Unknown thing to sweep {name!r}. Choose from: {', '.join([*choices, *world.parameters()])}."
    )


def _check_parameter(name: str, values: Sequence[float], trials: Sequence[Trial]) -> None:
    for trial in trials:
        if name in trial.conditions:
            raise SpikeloopError(
                f"The {trial.name} trial sets {name} itself, so a sweep would change nothing."
            )
    if not len(values):
        raise SpikeloopError(f"Give the values of {name} to try, with --values. Or sweep spread.{name}.")


def lesion(
    controller: Source,
    sets: Iterable[Collection[int]],
    trial: str | None = None,
    *,
    world: WorldSource | None = None,
    seed: int = 0,
    episodes: int | None = None,
) -> list[Score]:
    """Score a controller with chosen neurons silenced.

    Args:
        controller: A controller, its file, a run's folder, or a built-in world's name for the shipped one.
        sets: The sets of neurons, which are numbered from 0, on through the hidden layers.
        trial: The name of the trial. By default it is the first.
        world: The world to run it in, in place of its own. Give it if training was passed an object.
        seed: Draws other cases. The benchmark's are those of seed 0.
        episodes: How many episodes to run, in place of each trial's own number.

    Returns:
        The trial's result for each set.
    """
    seed, controller = checked_seed(seed), load(controller)
    neurons = sum(controller.network.hidden_sizes)
    sets = list(sets) if isinstance(sets, Iterable) else [sets]
    for each in sets:
        if not isinstance(each, Collection):
            raise SpikeloopError("Give a list of sets of neurons, as in [[3, 17], [40]].")
        for neuron in each:
            if isinstance(neuron, bool) or not (
                isinstance(neuron, int | np.integer) and 0 <= neuron < neurons
            ):
                raise SpikeloopError(f"There is no neuron {neuron!r}: they are numbered 0 to {neurons - 1}.")
    setup = Setup.of(controller, world)
    chosen = setup.trials(trial, episodes)[0]
    lesions = [(each, range(chosen.episodes)) for each in sets]
    return score_lesions(setup.runner, controller.network, chosen, lesions, seed)


def score_lesions(
    runner: TrialRunner,
    network: Network,
    trial: Trial,
    lesions: Sequence[tuple[Collection[int], range]],
    seed: int = 0,
) -> list[Score]:
    """Each lesion is the silenced neurons, and the numbers of the cases. Several share a run, to fill it."""
    neurons, scores = np.arange(sum(network.hidden_sizes)), []
    at_once = max(1, EPISODES_AT_ONCE // max((len(cases) for _, cases in lesions), default=1))
    for first in range(0, len(lesions), at_once):
        sets, cases = zip(*lesions[first : first + at_once], strict=True)
        counts = np.array([len(each) for each in cases])
        working = np.repeat([~np.isin(neurons, list(each)) for each in sets], counts, axis=0)
        episodes = runner.run(network, trial, Stream.TRIAL, seed, np.concatenate(cases), working)
        scores += [
            trial.result(episodes.only(slice(end - count, end)))
            for count, end in zip(counts, counts.cumsum(), strict=True)
        ]
    return scores
