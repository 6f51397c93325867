"""Training that carries on from a controller, in place of random weights."""

import hashlib
from collections.abc import Collection
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller import Controller, Network, Source, load
from spikeloop.controller.locate import FILE_NAME
from spikeloop.controller.signals import action_map, scaled_centres, scaled_readings
from spikeloop.core.imperfections import imperfections_for
from spikeloop.core.recipe import Recipe
from spikeloop.core.world import World
from spikeloop.evaluation.setup import world_for

FROM_THE_CONTROLLER = ("hidden", "neuron", "tau", "readout_tau", "init", "neuron_taus", "symmetry")


def load_start(
    source: Source, world: World, changes: Collection[str], out: str | PathLike[str] | None
) -> Controller:
    controller = load(source)
    path = None if isinstance(source, Controller) else Path(source).resolve()
    if out and path in (Path(out).resolve(), Path(out, FILE_NAME).resolve()):
        raise SpikeloopError(f"The run would replace {source}, which it starts from. Choose another --out.")
    if given := [name for name in FROM_THE_CONTROLLER if name in changes]:
        raise SpikeloopError(f"The controller to start from sets {given[0]}, so leave that out.")
    world_for(controller, world)
    network = controller.network
    if not np.array_equal(network.action_map, action_map(world.actions)):
        raise SpikeloopError("The controller to start from has other ranges for its actions than this world.")
    for number, layer in enumerate(network.spiking_layers(to_be="trained further"), start=1):
        if layer.reset != "zero" or (layer.threshold < 1e-30).any():
            raise SpikeloopError(
                f"To be trained, layer {number} must reset to zero from a positive threshold."
            )
    return controller


def with_start(changes: dict[str, Any], start: Controller, same_task: bool) -> dict[str, Any]:
    """`changes` to a recipe, over the start's layers and, for the same task, its machine and cost weights."""
    network, before = start.network, start.origin.recipe
    kept: dict[str, Any] = {
        "hidden": network.hidden_sizes,
        "neuron_taus": [layer.tau.tolist() for layer in network.layers],
    }
    # Its neurons need not be in pairs, and to tie them would spoil them.
    kept["symmetry"] = "none"
    task = imperfections_for(before).present() | {"weights": before.get("weights", {})} if same_task else {}
    merged = {name: task[name] | each for name, each in changes.items() if isinstance(task.get(name), dict)}
    return kept | task | changes | merged


def digest_of(start: Network) -> str:
    numbers = [each for layer in start.layers for each in (layer.weight, layer.bias, layer.thresholds)]
    return hashlib.sha256(np.concatenate(numbers, axis=None).tobytes()).hexdigest()[:12]


def weights_of(start: Network, world: World, recipe: Recipe) -> list[np.ndarray]:
    """The same network in the recipe's scales and centres, and with thresholds of 1."""
    matrices, biases = start.weights_for_si, [layer.bias.astype(float) for layer in start.layers]
    matrices[0] *= replace(start, readings=scaled_readings(world.readings, recipe)).typical_sizes[:, None]
    biases[0] += scaled_centres(world.readings, recipe) @ matrices[0]
    units = [*(layer.thresholds for layer in start.hidden), 1.0]
    return [
        (np.vstack([matrix, bias]) / unit).astype(np.float32)
        for matrix, bias, unit in zip(matrices, biases, units, strict=True)
    ]
