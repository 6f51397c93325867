"""Teach a small spiking neural network to control a machine.

Names load on first use, so that running a trained controller never imports JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spikeloop.camera import EventCamera as EventCamera
    from spikeloop.camera import Pixels as Pixels
    from spikeloop.checkup import check as check
    from spikeloop.controller import Controller as Controller
    from spikeloop.controller import Pilot as Pilot
    from spikeloop.controller import load as load
    from spikeloop.controller import save as save
    from spikeloop.errors import SpikeloopError as SpikeloopError
    from spikeloop.evaluation import evaluate as evaluate
    from spikeloop.evaluation import lesion as lesion
    from spikeloop.evaluation import operations as operations
    from spikeloop.evaluation import stress as stress
    from spikeloop.events.recording import record as record
    from spikeloop.events.replaying import replay as replay
    from spikeloop.exporters import export as export
    from spikeloop.fixed import fixed_point as fixed_point
    from spikeloop.importing.controllers import import_nir as import_nir
    from spikeloop.keeping import kept as kept
    from spikeloop.page import play as play
    from spikeloop.recipe import Recipe as Recipe
    from spikeloop.reporting import report as report
    from spikeloop.signals import Action as Action
    from spikeloop.signals import Reading as Reading
    from spikeloop.simulators import as_gymnasium as as_gymnasium
    from spikeloop.simulators import transfer as transfer
    from spikeloop.starter import new as new
    from spikeloop.surrogate import spike as spike
    from spikeloop.sweeping import sweep as sweep
    from spikeloop.training import Run as Run
    from spikeloop.training import train as train
    from spikeloop.trial import Episodes as Episodes
    from spikeloop.trial import Figure as Figure
    from spikeloop.trial import Score as Score
    from spikeloop.trial import Trial as Trial
    from spikeloop.watcher import Watcher as Watcher
    from spikeloop.world import World as World

__version__ = "0.3.0"

_NAMES = {
    "camera": ("EventCamera", "Pixels"),
    "checkup": ("check",),
    "controller": ("Controller", "Pilot", "load", "save"),
    "errors": ("SpikeloopError",),
    "evaluation": ("evaluate", "lesion", "operations", "stress"),
    "events.recording": ("record",),
    "events.replaying": ("replay",),
    "exporters": ("export",),
    "fixed": ("fixed_point",),
    "importing.controllers": ("import_nir",),
    "keeping": ("kept",),
    "page": ("play",),
    "recipe": ("Recipe",),
    "reporting": ("report",),
    "signals": ("Action", "Reading"),
    "simulators": ("as_gymnasium", "transfer"),
    "starter": ("new",),
    "surrogate": ("spike",),
    "sweeping": ("sweep",),
    "training": ("Run", "train"),
    "trial": ("Episodes", "Figure", "Score", "Trial"),
    "watcher": ("Watcher",),
    "world": ("World",),
}
_MODULE_OF = {name: module for module, names in _NAMES.items() for name in names}

__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'spikeloop' has no attribute {name!r}")
    return getattr(importlib.import_module(f"spikeloop.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
