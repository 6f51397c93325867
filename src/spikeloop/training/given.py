"""The recipe's fields for a given network: a controller to start from, or an `nn.Sequential`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.types import Json
from spikeloop.controller import Layer, Network
from spikeloop.controller.neurons import NEURON_MODELS, TRAINABLE_MODELS
from spikeloop.controller.neurons.own import Own
from spikeloop.core.recipe import ARCHITECTURE, FROM_START, Recipe
from spikeloop.core.world import World
from spikeloop.training.layer_plans import GivenNetwork, LayerPlan
from spikeloop.training.parameters import with_unit_thresholds


def fields_for_start(start: Network, changes: Collection[str]) -> dict[str, Json]:
    _refuse_any(
        changes, [*ARCHITECTURE, "network", "feedback", "init", "symmetry"], "The controller to start from"
    )
    start.forms_in(
        dict.fromkeys(NEURON_MODELS.keys() - {"late-lif"}), "trained further", ["recurrence", "convolution"]
    )
    for number, layer in enumerate(start.hidden, start=1):
        if (layer.neurons.parameters().get("threshold", np.ones(1)) < 1e-30).any():
            raise SpikeloopError(f"To be trained, layer {number} must have a positive threshold.")
    plans = [_plan_from(layer) for layer in with_unit_thresholds(start).layers]
    fields = _fields(GivenNetwork.of(FROM_START, plans)) | {"feedback": start.feedback}
    if start.hidden[0].neurons.encodes or start.convolutions:
        # Their weights cannot take in other scales or centres, so the readings keep those that they have.
        _refuse_any(changes, ["scales", "centres"], "The controller to start from")
        fields["scales"] = {each.name: each.scale for each in start.readings}
        fields["centres"] = {each.name: 0.0 for each in start.readings}
    # Its neurons need not be in pairs, and to tie them would spoil them.
    return fields | {"symmetry": "none"} | ({} if start.has_memory else {"learn_synapse_tau": False})


def _plan_from(layer: Layer) -> LayerPlan:
    if layer.convolution:
        # Only each channel's bias is trained. Centred readings make it differ at the image's edges.
        layer = replace(layer, bias=layer.bias - np.resize(layer.bias[: layer.weight.shape[1]], layer.size))
    return LayerPlan(layer, tuple(layer.neurons.parameters()) if isinstance(layer.neurons, Own) else ())


def fields_for_sequential(model: object, world: World, changes: Mapping[str, Json]) -> dict[str, Json]:
    # Flax is slow to import, and most runs need none of it.
    from spikeloop.training.sequential import given_network

    _refuse_any(changes, ARCHITECTURE, "The network")
    # The recipe must not make it another network than the user wrote.
    switches = {name: changes.get(name, False) for name in ("feedback", "learn_tau", "learn_synapse_tau")}
    given = given_network(model, world, Recipe(**switches).feedback)
    fields = _fields(given) | switches
    if all(_has_alike_neurons(plan) for plan in given.plans[:-1]) and not _any_drawn(given.plans):
        return fields
    if changes.get("symmetry") == "mirror":
        raise SpikeloopError(
            "Mirrored neurons cannot have constants or initialisers of their own. Leave out symmetry."
        )
    return fields | {"symmetry": "none", "learn_gain": changes.get("learn_gain", False)}


def _fields(given: GivenNetwork) -> dict[str, Json]:
    hidden = [plan.layer for plan in given.plans[:-1] if not plan.layer.neurons.encodes]
    neurons = next((each.neurons for each in hidden if each.neurons.spiking), hidden[0].neurons)
    nearest = "lif" if neurons.spiking else "relu"
    return {
        "network": given,
        "hidden": [layer.weight.shape[1] for layer in hidden],
        "neuron": neurons.kind if neurons.kind in TRAINABLE_MODELS else nearest,
    }


def _has_alike_neurons(plan: LayerPlan) -> bool:
    return not any(np.ptp(values) for values in plan.layer.neurons.parameters().values())


def _any_drawn(plans: Sequence[LayerPlan]) -> bool:
    return any(plan.draw_weight or plan.draw_bias for plan in plans)


def _refuse_any(changes: Collection[str], names: Sequence[str], owner: str) -> None:
    if given := [name for name in names if name in changes]:
        raise SpikeloopError(f"{owner} sets {given[0]}, so leave that out.")
