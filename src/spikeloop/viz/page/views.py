"""What the page is told of one controller, in the shapes of `web/src/data.ts`."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller import Controller, Layer
from spikeloop.controller.names import name_of
from spikeloop.core.imperfections import (
    ACTUATOR_FLAWS,
    SENSOR_FLAWS,
    Imperfections,
    amount_on,
    describe,
    imperfections_for,
)
from spikeloop.viz.layers import maps_of
from spikeloop.worlds.cameras import resolution_of

if TYPE_CHECKING:
    from spikeloop.worlds import WorldSource
    from spikeloop.worlds.racer.circuits import Circuit


View = dict[str, object]

LIVE = ("drone", "racer")
"""The worlds that the page can step itself."""
LIVE_MODELS = ("lif", "cuba", "alif", "late-lif", "li", "relu", "population", "delta")
"""The neuron models that it can step, which are the `MODELS` of `web/src/sim/models.ts`."""
SHAPES = ("resolution", "circuits")
"""The racer's parameters that are not numbers."""


def shipped_views(options: Mapping[str, object]) -> tuple[str, ...]:
    """The shipped controllers that a page shows when none is named."""
    return LIVE if options.get("track") is None else ("racer",)


def view_of(controller: Controller, given: "WorldSource | None", options: Mapping[str, object]) -> View:
    """A live view if the page can step the world and the neurons, else recorded episodes."""
    origin = controller.origin
    models = [layer.neurons for layer in controller.network.hidden]
    lacking = [each.description for each in models if each.kind not in LIVE_MODELS]
    options = {name: each for name, each in options.items() if each is not None}
    usual = origin.built_in and not origin.recipe.get("parameters")
    if given is None and not options and usual and origin.world in LIVE and not lacking:
        return _live(controller, origin.world, {})
    # Only these need JAX.
    from spikeloop.evaluation.setup import Setup
    from spikeloop.viz.page.episodes import recorded_episodes
    from spikeloop.worlds import find_world

    if flaws := sorted(options.keys() & Imperfections.model_fields.keys()):
        raise SpikeloopError(f"A page has the imperfections of training, so leave out {flaws[0]}.")
    setup = Setup.of(controller, given, options)
    world = setup.world
    steppable = world.name in LIVE and type(world) is type(find_world(world.name))
    table = getattr(world, "circuits", None)
    # A circuit from a file is always seen whole.
    if steppable and world.parameters().get("narrow_view") and not table:
        lacking.append("the camera's narrow view")
    if steppable and not lacking:
        numbers = {name: float(each) for name, each in world.parameters().items() if name not in SHAPES}
        return _live(controller, world.name, numbers) | {
            "circuits": list(map(_circuit, table.circuits)) if table else []
        }
    notes = [f"The page cannot run {lacking[0]} live."] if steppable else []
    common = _common(controller, setup.imperfections.present(), notes)
    return common | {"view": "recorded", "episodes": recorded_episodes(setup)}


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
        "limits": network.ranges and [packed(each.astype(np.float32)) for each in network.ranges.limits],
        "route": [packed(each.astype(np.float32)) for each in network.route(np.arange(network.input_count))],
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


def _common(controller: Controller, flaws: View, remarks: Sequence[str] = ()) -> View:
    network, origin = controller.network, controller.origin
    notes = [f"With {describe(flaws)}, as in training."] if flaws else []
    notes += [f"This controller's run did not learn: {origin.failure}."] if origin.failure else []
    return {
        "name": origin.world,
        "notes": [*notes, *remarks],
        "dt": controller.dt,
        "readings": [asdict(reading) for reading in network.readings],
        "actions": [asdict(action) for action in network.actions],
        "layers": [
            {"name": name_of(each), "size": each.size, "spiking": each.neurons.spiking, "maps": maps_of(each)}
            for each in network.hidden
        ],
    }


def _layer(layer: Layer) -> View:
    neurons, convolution = layer.neurons, layer.convolution
    arrays = {"weight": layer.weight, "bias": layer.bias, "recurrent": layer.recurrent} | neurons.parameters()
    return {
        "kind": neurons.kind,
        "convolution": convolution and asdict(convolution) | {"positions": convolution.positions},
        **neurons.options(),
        **{name: packed(each) for name, each in arrays.items() if each is not None},
    }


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
