"""Trained controllers: their description, their file, and running them. Nothing here needs JAX."""

from spikeloop.controller.controller import Controller, Origin, Recording
from spikeloop.controller.file import save
from spikeloop.controller.locate import Source, load
from spikeloop.controller.network import Layer, Network, RectifierLayer, SpikingLayer
from spikeloop.controller.pilot import Pilot

__all__ = [
    "Controller",
    "Layer",
    "Network",
    "Origin",
    "Pilot",
    "Recording",
    "RectifierLayer",
    "Source",
    "SpikingLayer",
    "load",
    "save",
]
