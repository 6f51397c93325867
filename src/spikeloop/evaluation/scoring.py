"""A controller's results in its world's trials."""

from collections.abc import Sequence

from spikeloop.controller import Controller, Network, Source, load
from spikeloop.errors import SpikeloopError, require_known
from spikeloop.evaluation.cost_trial import cost_trial
from spikeloop.evaluation.examiner import Examiner
from spikeloop.streams import Stream, checked_seed
from spikeloop.trial import Score
from spikeloop.world import World
from spikeloop.worlds import find_world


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
    each episode. `world` is needed unless the controller trained in an unchanged built-in world.
    """
    seed, controller = checked_seed(seed), load(controller)
    world = _world_for(controller, world)
    neurons = sum(controller.network.hidden_sizes)
    if not 0 <= silence <= neurons:
        raise SpikeloopError(f"Cannot silence {silence} neurons: choose from 0 to {neurons}.")
    available = world.trials() or (cost_trial(world, controller.origin.recipe.get("weights", {})),)
    known = {trial.name: trial for trial in available}
    names = [trials] if isinstance(trials, str) else trials or known
    require_known(names, known, f"{world.name} trial")
    examiner = Examiner(world)
    return {
        name: examiner.score(controller.network, known[name], Stream.TRIAL, seed, silence) for name in names
    }


def _world_for(controller: Controller, given: str | World | None) -> World:
    name = controller.origin.world
    if given is None and not controller.origin.built_in:
        raise SpikeloopError(
            f"This controller trained in a world of your own, or a changed one ({name!r}). Name the world to "
            "score it in: spikeloop.evaluate(controller, world=YourWorld()), or --world for a built-in one."
        )
    world = find_world(name if given is None else given)

    def signals(owner: World | Network) -> list[object]:
        return [[(each.name, each.count) for each in owner.readings], [each.name for each in owner.actions]]

    if signals(world) != signals(controller.network) or world.dt != controller.dt:
        raise SpikeloopError(
            f"The controller and the world {world.name!r} differ in readings, actions or time step."
        )
    return world
