"""What the page is told of one controller, in the shapes of `web/src/data.ts`."""

import base64
from collections.abc import Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller import Controller, Layer
from spikeloop.core.imperfections import (
    ACTUATOR_FLAWS,
    SENSOR_FLAWS,
    Imperfections,
    amount_on,
    describe,
    imperfections_for,
)
from spikeloop.worlds.cameras import resolution_of

if TYPE_CHECKING:
    from spikeloop.worlds import WorldSource
    from spikeloop.worlds.racer.circuits import Circuit


View = dict[str, object]

LIVE = ("drone", "racer")
"""The worlds that the page can step itself."""
PAGE_FIELDS = {
    "lif": ("tau", "threshold", "reset"),
    "cuba": ("tau", "threshold", "reset", "synapse_tau"),
    "li": ("tau",),
}
"""The neuron models that the page has, and what it needs of each."""
SHAPES = ("resolution", "circuits")
"""The racer's parameters that are not numbers."""


def shipped_views(options: Mapping[str, object]) -> tuple[str, ...]:
    """The shipped controllers that a page shows when none is named."""
    return LIVE if options.get("track") is None else ("racer",)


def view_of(controller: Controller, given: "WorldSource | None", options: Mapping[str, object]) -> View:
    """A live view if the page can step the world, else recorded episodes."""
    origin = controller.origin
    controller.network.forms_in(PAGE_FIELDS, to_be="played")
    options = {name: each for name, each in options.items() if each is not None}
    if given is None and not options and origin.built_in and origin.world in LIVE:
        return _live(controller, origin.world, {})
    # Only these need JAX.
    from spikeloop.evaluation.setup import Setup
    from spikeloop.viz.page.episodes import recorded_episodes
    from spikeloop.worlds import find_world

    if flaws := sorted(options.keys() & Imperfections.model_fields.keys()):
        raise SpikeloopError(f"A page has the imperfections of training, so leave out {flaws[0]}.")
    setup = Setup.of(controller, given, options)
    world = setup.world
    if world.name in LIVE and type(world) is type(find_world(world.name)):
        numbers = {name: float(each) for name, each in world.parameters().items() if name not in SHAPES}
        table = getattr(world, "circuits", None)
        return _live(controller, world.name, numbers) | {
            "circuits": list(map(_circuit, table.circuits)) if table else []
        }
    episodes = recorded_episodes(setup)
    return _common(controller, setup.imperfections.present()) | {"view": "recorded", "episodes": episodes}


def _live(controller: Controller, view: str, parameters: dict[str, float]) -> View:
    network, trained = controller.network, imperfections_for(controller.origin.recipe)
    flaws = trained.present()
    # A live view has one endless episode, so its parameters are not spread.
    flaws.pop("spread", None)
    return _common(controller, flaws) | {
        "view": view,
        "hidden": [_layer(layer) for layer in network.hidden],
        "readout": _layer(network.readout),
        "feedback": network.feedback,
        "parameters": parameters,
        "imperfections": flaws,
        "sensors": [
            {flaw: amount_on(each, flaw, trained) for flaw in SENSOR_FLAWS} for each in network.readings
        ],
        "actuators": [
            {flaw: amount_on(each, flaw, trained) for flaw in ACTUATOR_FLAWS} for each in network.actions
        ],
        "outlierSize": trained.outlier_size,
        "resolution": resolution_of(controller),
        "circuits": [],
    }


def _circuit(circuit: "Circuit") -> View:
    return {"name": circuit.name, "points": packed(circuit.points), "halfWidths": packed(circuit.half_widths)}


def _common(controller: Controller, flaws: View) -> View:
    network, origin = controller.network, controller.origin
    notes = [f"With {describe(flaws)}, as in training."] if flaws else []
    notes += [f"This controller's run did not learn: {origin.failure}."] if origin.failure else []
    return {
        "name": origin.world,
        "notes": notes,
        "dt": controller.dt,
        "readings": [asdict(reading) for reading in network.readings],
        "actions": [asdict(action) for action in network.actions],
        "layerSizes": network.hidden_sizes,
    }


def _layer(layer: Layer) -> View:
    fields = {"weight": layer.weight, "bias": layer.bias}
    fields |= {name: getattr(layer.neurons, name) for name in PAGE_FIELDS[layer.neurons.kind]}
    return {name: packed(each) if isinstance(each, np.ndarray) else each for name, each in fields.items()}


def packed(values: np.ndarray) -> View:
    """The exact values, as bits if all are 0 or 1."""
    flat = np.ravel(values)
    if ((flat == 0) | (flat == 1)).all():
        kind, content = "bits", np.packbits(flat.astype(bool))
    elif flat.dtype == np.float32:
        kind, content = "float32", flat.astype("<f4")
    else:
        kind, content = "float64", flat.astype("<f8")
    return {"kind": kind, "length": flat.size, "base64": base64.b64encode(content.tobytes()).decode()}
