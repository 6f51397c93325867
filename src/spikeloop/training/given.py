"""The recipe's fields for a given network: a controller to start from, or an `nn.Sequential`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.types import Json
from spikeloop.controller import Controller, Layer
from spikeloop.controller.neurons import NEURON_MODELS, TRAINABLE_MODELS
from spikeloop.controller.neurons.own import Own
from spikeloop.core.recipe import ARCHITECTURE, FROM_START, MOST_LAYERS, WIDEST, Recipe
from spikeloop.core.world import World
from spikeloop.training.layer_plans import GivenNetwork, LayerPlan
from spikeloop.training.parameters import input_centres, with_unit_thresholds


def fields_for_start(controller: Controller, changes: Collection[str]) -> dict[str, Json]:
    owner, start = "The controller to start from", controller.network
    _refuse_any(changes, [*ARCHITECTURE, "network", "feedback", "init", "symmetry"], owner)
    start.forms_in(
        dict.fromkeys(NEURON_MODELS.keys() - {"late-lif"}), "trained further", ["recurrence", "convolution"]
    )
    for number, layer in enumerate(start.hidden, start=1):
        if (layer.neurons.parameters().get("threshold", np.ones(1)) < 1e-30).any():
            raise SpikeloopError(f"To be trained, layer {number} must have a positive threshold.")
    # Its neurons need not be in pairs, and to tie them would spoil them.
    fields: dict[str, Json] = {"symmetry": "none", "feedback": start.feedback}
    if not start.has_memory:
        fields["learn_synapse_tau"] = False
    if start.hidden[0].neurons.encodes or start.convolutions:
        # Not all of their weights and biases are trained, so they keep the inputs that they were made for.
        _refuse_any(changes, ["scales", "centres"], owner)
        centres = controller.origin.recipe.get("centres", {})
        fields["scales"] = {each.name: each.scale for each in start.readings}
        fields["centres"] = {each.name: centres.get(each.name, 0.0) for each in start.readings}
        offsets = input_centres(start, Recipe(**fields))
        start = start.shifted(offsets, [layer.weight for layer in start.layers])
    plans = [_plan_from(layer) for layer in with_unit_thresholds(start).layers]
    return fields | _fields(GivenNetwork.of(FROM_START, plans))


def _plan_from(layer: Layer) -> LayerPlan:
    if layer.convolution:
        # Only each channel's bias is trained, so whatever differs across the image stays.
        layer = replace(layer, bias=layer.bias - np.resize(layer.bias[: layer.weight.shape[1]], layer.size))
    return LayerPlan(layer, tuple(layer.neurons.parameters()) if isinstance(layer.neurons, Own) else ())


def fields_for_sequential(
    model: object, world: World, recipe: str | Recipe, changes: Mapping[str, Json]
) -> dict[str, Json]:
    # Flax is slow to import, and most runs need none of it.
    from spikeloop.training.sequential import given_network

    _refuse_any(changes, ARCHITECTURE, "The network")
    # A recipe that was only named must not make it another network than the user wrote.
    stated = recipe if isinstance(recipe, Recipe) else Recipe()
    switches = {
        name: changes.get(name, getattr(stated, name))
        for name in ("feedback", "learn_tau", "learn_synapse_tau")
    }
    given = given_network(model, world, Recipe(**switches))
    fields = _fields(given) | switches
    if not all(plan.takes_surrogate for plan in given.plans):
        _refuse_any(changes, ["surrogate", "surrogate_alpha"], "A layer of the network")
    if all(plan.interchangeable for plan in given.plans):
        return fields
    if changes.get("symmetry") == "mirror":
        raise SpikeloopError(
            "Mirrored neurons cannot have constants or initialisers of their own. Leave out symmetry."
        )
    return fields | {"symmetry": "none", "learn_gain": changes.get("learn_gain", False)}


def _fields(given: GivenNetwork) -> dict[str, Json]:
    hidden = [plan.layer for plan in given.plans[:-1] if not plan.layer.neurons.encodes]
    widths = [layer.weight.shape[1] for layer in hidden]
    if len(widths) > MOST_LAYERS or max(widths) > WIDEST:
        raise SpikeloopError(
            f"The network's hidden layers have {widths} features. The most that can be trained is "
            f"{MOST_LAYERS} layers of {WIDEST:,}."
        )
    neurons = next((each.neurons for each in hidden if each.neurons.spiking), hidden[0].neurons)
    nearest = "lif" if neurons.spiking else "relu"
    return {
        "network": given,
        "hidden": widths,
        "neuron": neurons.kind if neurons.kind in TRAINABLE_MODELS else nearest,
    }


def _refuse_any(changes: Collection[str], names: Sequence[str], owner: str) -> None:
    if given := [name for name in names if name in changes]:
        raise SpikeloopError(f"{owner} sets {given[0]}, so leave that out.")
