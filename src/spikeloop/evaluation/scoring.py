"""A controller's results in its world's trials."""

from collections.abc import Sequence

from spikeloop.controller import Controller, Network, Source, load
from spikeloop.errors import SpikeloopError, require_known
from spikeloop.evaluation.cost_trial import trials_of
from spikeloop.evaluation.examiner import Examiner
from spikeloop.streams import Stream, check_seed
from spikeloop.trial import Score
from spikeloop.world import World
from spikeloop.worlds import BUILT_IN, find_world


def evaluate(
    controller: Source,
    trials: str | Sequence[str] = (),
    *,
    world: str | World | None = None,
    seed: int = 0,
    silence: int = 0,
) -> dict[str, Score]:
    """The result of each of `trials`, by name; of all the world's trials if none is named.

    `seed` draws other cases than the benchmark's. `silence` silences that many neurons, a new set in
    each episode. `world` is needed only for a world that is not built in.
    """
    check_seed(seed)
    controller = load(controller)
    world = _world_for(controller, world)
    neurons = sum(controller.network.hidden_sizes)
    if not 0 <= silence <= neurons:
        raise SpikeloopError(f"Cannot silence {silence} neurons: choose from 0 to {neurons}.")
    known = {trial.name: trial for trial in trials_of(world, controller.origin.recipe.get("weights", {}))}
    names = [trials] if isinstance(trials, str) else trials or known
    require_known(names, known, f"{world.name} trial")
    examiner = Examiner(world)
    return {
        name: examiner.score(controller.network, known[name], Stream.TRIAL, seed, silence) for name in names
    }


def _world_for(controller: Controller, given: str | World | None) -> World:
    name = controller.origin.world
    if given is None and name not in BUILT_IN:
        raise SpikeloopError(
            f"This controller's world, {name!r}, is not built in. Score it from Python with "
            "spikeloop.evaluate(controller, world=YourWorld())."
        )
    world = find_world(name if given is None else given)

    def signals(owner: World | Network) -> list[object]:
        return [[(each.name, each.count) for each in owner.readings], [each.name for each in owner.actions]]

    if signals(world) != signals(controller.network) or world.dt != controller.dt:
        raise SpikeloopError(
            f"The controller and the world {world.name!r} differ in readings, actions or time step."
        )
    return world
