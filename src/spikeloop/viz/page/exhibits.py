"""What the page is told of one controller, in the shapes of `web/src/data.ts`."""

import base64
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from spikeloop.controller import Controller, Layer
from spikeloop.core.imperfections import describe, imperfections_for
from spikeloop.worlds.racer.circuits import Circuit, TrackSource
from spikeloop.worlds.racer.resolution import resolution_of

if TYPE_CHECKING:
    from spikeloop.worlds import WorldSource

LIVE = ("drone", "racer")
"""The worlds that the page can step itself."""
PAGE_FIELDS = {"lif": ("tau", "threshold", "reset"), "li": ("tau",)}
"""The neuron models that the page has, and what it needs of each."""
SHAPES = ("resolution", "circuits")
"""The racer's parameters that are not numbers."""


def exhibit_of(
    controller: Controller,
    given: "WorldSource | None",
    track: TrackSource | None = None,
    scale: float | None = None,
) -> dict[str, Any]:
    origin = controller.origin
    controller.network.forms_in(PAGE_FIELDS, to_be="played")
    if (given, track, scale) == (None, None, None) and origin.built_in and origin.world in LIVE:
        return _live(controller, origin.world, {})
    # Only these need JAX.
    from spikeloop.evaluation.setup import world_for
    from spikeloop.viz.page.episodes import recorded_episodes
    from spikeloop.worlds import BUILT_IN, fitted

    world = fitted(world_for(controller, given), track, scale)
    if world.name in LIVE and type(world) is type(BUILT_IN[world.name]):
        numbers = {name: float(each) for name, each in world.parameters().items() if name not in SHAPES}
        atlas = getattr(world, "circuits", None)
        return _live(controller, world.name, numbers) | {
            "circuits": list(map(_circuit, atlas.circuits)) if atlas else []
        }
    flaws = imperfections_for(origin.recipe).present()
    episodes = recorded_episodes(controller, world)
    return _common(controller, flaws) | {"view": "recorded", "episodes": episodes}


def _live(controller: Controller, view: str, parameters: dict[str, float]) -> dict[str, Any]:
    network, flaws = controller.network, imperfections_for(controller.origin.recipe).present()
    # One machine runs on and on, so it has the parameters around which they were spread.
    flaws.pop("spread", None)
    return _common(controller, flaws) | {
        "view": view,
        "hidden": [_layer(layer) for layer in network.hidden],
        "readout": _layer(network.readout),
        "parameters": parameters,
        "imperfections": flaws,
        "resolution": resolution_of(controller),
        "circuits": [],
    }


def _circuit(circuit: Circuit) -> dict[str, Any]:
    return {"name": circuit.name, "points": packed(circuit.points), "halfWidths": packed(circuit.half_widths)}


def _common(controller: Controller, flaws: dict[str, Any]) -> dict[str, Any]:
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


def _layer(layer: Layer) -> dict[str, Any]:
    fields = {"weight": layer.weight, "bias": layer.bias}
    fields |= {name: getattr(layer.neurons, name) for name in PAGE_FIELDS[layer.neurons.kind]}
    return {name: packed(each) if isinstance(each, np.ndarray) else each for name, each in fields.items()}


def packed(values: np.ndarray) -> dict[str, Any]:
    """Exactly, and as bits if all are 0 or 1."""
    flat = np.ravel(values)
    if ((flat == 0) | (flat == 1)).all():
        kind, content = "bits", np.packbits(flat.astype(bool))
    elif flat.dtype == np.float32:
        kind, content = "float32", flat.astype("<f4")
    else:
        kind, content = "float64", flat.astype("<f8")
    return {"kind": kind, "length": flat.size, "base64": base64.b64encode(content.tobytes()).decode()}
