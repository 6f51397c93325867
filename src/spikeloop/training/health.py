"""Watches the metrics for signs that a run is going nowhere."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise

from spikeloop.core.recipe import Recipe
from spikeloop.core.simulated_world import faults_in
from spikeloop.core.world import World
from spikeloop.training.layer_plans import layer_plans

MOST_SKIPPED_IN_A_ROW = 20
PATIENCE = 30
"""The updates for which a layer may be silent or saturated."""
SILENT, SATURATED = 1e-3, 0.9


class LayerWatch:
    """A healthy layer may be silent until the rate penalty wakes it, so only one that stays so is named."""

    def __init__(self, world: World, recipe: Recipe) -> None:
        hidden = enumerate((plan.layer.neurons for plan in layer_plans(world, recipe)[:-1]), start=1)
        self._watched = {number: neurons.spiking for number, neurons in hidden if not neurons.encodes}
        """Whether each hidden layer spikes, by number. An encoder is left out: training cannot change it."""
        self._patience = min(PATIENCE, recipe.updates)
        self._streaks: dict[tuple[int, str], int] = {}
        self._named: set[tuple[int, str]] = set()

    def troubles(self, firing_rates: Sequence[float]) -> Iterator[str]:
        """Given each update's rates in turn. A rectifier need not stop firing."""
        found = [
            (number, "silent" if rate < SILENT else "saturated")
            for number, rate in enumerate(firing_rates, start=1)
            if number in self._watched and (rate < SILENT or (self._watched[number] and rate > SATURATED))
        ]
        self._streaks = {each: self._streaks.get(each, 0) + 1 for each in found}
        for number, trouble in found:
            if self._streaks[number, trouble] >= self._patience and (number, trouble) not in self._named:
                self._named.add((number, trouble))
                yield (
                    f"layer {number} is {trouble}, and has stayed so. "
                    "Check the readings' typical sizes, or lower the learning rate."
                )


class FaultWatch:
    """Tells of a simulator's first fault in a run, and again whenever there have been ten times as many."""

    def __init__(self, world: World) -> None:
        self._world, self._next = world, 1
        self._before = faults_in(world).episodes
        self._counts = deque([self._before], maxlen=MOST_SKIPPED_IN_A_ROW // 2)

    def troubles(self) -> Iterator[str]:
        """After each update."""
        faults = faults_in(self._world)
        self._counts.append(faults.episodes)
        if (count := faults.episodes - self._before) >= self._next:
            self._next = 10 * count
            subject = f"{count} episodes have" if count > 1 else "an episode has"
            yield f"{subject} faulted, and the run goes on. {faults.latest}"

    @property
    def outage(self) -> str | None:
        """The latest fault, if each of the last updates had one."""
        every = all(before < after for before, after in pairwise(self._counts))
        return faults_in(self._world).latest if every else None


def growth_warning(readings: Sequence[str]) -> str:
    names = ", ".join(map(repr, readings[:4]))
    subject = f"readings {names} are" if len(readings) > 1 else f"reading {names} is"
    return (
        f"The {subject} still growing when episodes end, so a longer run "
        "gives the network values that it never trained on. Leave such a reading out, wrap it, or make it "
        "a difference."
    )


def outage(update: int, cause: str) -> str:
    return (
        f"it stopped at update {update}, when every episode faulted. {cause} Repeat the command to resume "
        "it. If you must change the world first, train on with --start-from"
    )


def divergence(update: int) -> str:
    return (
        f"it stopped at update {update}, after {MOST_SKIPPED_IN_A_ROW} non-finite updates in a row. "
        "Shorten the window, lower the learning rate, give an unstable world a `lost` that ends its "
        "episodes, or let `spikeloop check` look for a root, norm or division at zero"
    )
