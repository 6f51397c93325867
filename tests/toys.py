"""Worlds and controllers small enough to train, or to work out on paper, in a test."""

from dataclasses import dataclass, replace
from itertools import pairwise

import jax
import numpy as np

import spikeloop
from spikeloop import Action, Controller, Reading, Recipe, Score, Watcher, World
from spikeloop.controller import Layer, Network, Origin, Recording
from spikeloop.controller.guard import Ranges
from spikeloop.controller.neurons.cuba import CubaLIF
from spikeloop.controller.neurons.li import LI
from spikeloop.controller.neurons.lif import LIF


@dataclass(frozen=True)
class Slider(World):
    """A point on a line, whose speed is the action, and which should go to 0."""

    reach: float = 1.0

    name = "slider"
    dt = 0.05
    readings = (Reading("position", "m"),)
    actions = (Action("speed", "m/s", -1.0, 1.0),)

    def reset(self, key):
        return self.reach * jax.random.uniform(key, minval=-1, maxval=1)

    def observe(self, state):
        return {"position": state}

    def step(self, state, action, disturbance):
        return state + self.dt * action[0]

    def cost(self, state, action):
        return {"offset": state**2, "effort": action[0] ** 2}

    def recipes(self):
        return {
            "default": Recipe(
                hidden=(16,),
                updates=60,
                batch=8,
                window=20,
                episode=40,
                optimiser="adam",
                learning_rate=0.02,
                weights={"effort": 0.01},
                validations=3,
            )
        }


class Bare(Slider):
    """Has no recipe of its own."""

    recipes = World.recipes


class Log(Watcher):
    def __init__(self):
        self.metrics, self.messages, self.choices, self.resumed_after = [], [], [], None

    def chose(self, message):
        self.choices.append(message)

    def started(self, done, total):
        self.resumed_after = done

    def updated(self, metrics):
        self.metrics.append(metrics)

    def warned(self, message):
        self.messages.append(message)

    failed = warned


HALVING_TAU = 1 / np.log(2)

# One neuron whose membrane halves each step, worked out on paper. The third step lands on the threshold.
PAPER_INPUT = [0.5, 1.25, 0.75, 0.0, 1.0, 0.25]
PAPER_SPIKES = {"zero": [0, 1, 0, 0, 1, 0], "subtract": [0, 1, 1, 0, 1, 0]}
PAPER_READOUT = {"zero": [0, 1, 0.5, 0.25, 1.125, 0.5625], "subtract": [0, 1, 1.5, 0.75, 1.375, 0.6875]}


def lif_layer(weight, bias, tau, threshold, reset):
    return Layer(weight, bias, LIF(tau, threshold, reset))


def li_layer(weight, bias, tau):
    return Layer(weight, bias, LI(tau))


def one_neuron(reset="zero", world="paper"):
    tau = np.array([HALVING_TAU])
    network = Network(
        (Reading("current", typical=2.0),),
        (lif_layer(np.array([[2.0]]), np.zeros(1), tau, np.ones(1), reset),),
        li_layer(np.ones((1, 1)), np.zeros(1), tau),
        (Action("push", "N", -1.0, 1.0, gain=2.0),),
    )
    return Controller(network, 0.01, Recording.of(network, np.array(PAPER_INPUT)[:, None]), Origin(world))


def constant_controller(world, readout):
    """Ignores its readings: every readout membrane is `readout` from the first step on."""
    inputs = sum(reading.count for reading in world.readings)
    forgetful = np.full(len(readout), 1e-3)
    network = Network(
        world.readings,
        (lif_layer(np.zeros((inputs, 4)), np.ones(4), np.ones(4), np.ones(4), "zero"),),
        li_layer(np.zeros((4, len(readout))), np.array(readout, float), forgetful),
        world.actions,
    )
    return Controller(
        network, world.dt, Recording.of(network, np.zeros((1, inputs))), Origin(world.name, built_in=True)
    )


def proportional_controller(world, gain):
    """Gives the slider a speed of -gain × position: forgetful neurons count the position like a ladder."""
    rungs, forgetful = np.linspace(-0.2, 0.2, 200), np.full(200, 1e-3)
    # The action is tanh(u / 2), and each rung is 0.002 high.
    readout = li_layer(np.full((200, 1), -2 * gain * 0.002), np.array([2 * gain * 0.2]), forgetful[:1])
    hidden = lif_layer(np.ones((1, 200)), 1 - rungs, forgetful, np.ones(200), "zero")
    network = Network(world.readings, (hidden,), readout, world.actions)
    return Controller(network, world.dt, Recording.of(network, np.zeros((1, 1))), Origin(world.name))


def episodes_of(controller, world, trial, **options):
    """Run `trial` in `world`, and return what its score would be given."""
    seen = []
    spy = replace(trial, score=lambda episodes: seen.append(episodes) or Score({}, 0, 0))
    spied_on = type("Spied", (type(world),), {"trials": lambda _: (spy,)})()
    spikeloop.evaluate(controller, world=spied_on, **options)
    return seen[0]


def random_controller(seed, sizes=(5, 9, 6, 2), resets=("zero", "subtract"), scale=1.0, centre=0.0):
    """Every neuron has a time constant and a threshold of its own. It belongs to no world."""
    random = np.random.default_rng(seed)
    weights = [random.normal(0, 1.5 / np.sqrt(shape[0]), shape) for shape in pairwise(sizes)]
    biases = [random.normal(0.2, 0.2, size) for size in sizes[1:]]
    biases[0] -= centre / scale * weights[0].sum(axis=0)
    *hidden, readout = [(w, b, random.uniform(0.5, 8, b.size)) for w, b in zip(weights, biases, strict=True)]
    network = Network(
        (Reading("first", "m", scale), Reading("rest", "", scale, sizes[0] - 1)),
        tuple(
            lif_layer(*layer, random.uniform(0.5, 1.5, layer[1].size), reset)
            for layer, reset in zip(hidden, resets, strict=True)
        ),
        li_layer(*readout),
        tuple(
            Action(f"push {n}", "N", -1.0, 2.0 + n, gain=1 - 1.5 * n, offset=0.3) for n in range(sizes[-1])
        ),
    )
    readings = centre + scale * random.normal(size=(50, sizes[0])) * (random.random((50, sizes[0])) < 0.7)
    return Controller(network, 0.01, Recording.of(network, readings), Origin("nowhere"))


def with_memory(controller, seed=0):
    """The same sizes, with synaptic currents, the last actions as inputs, and a slow bank in the readout."""
    random, network = np.random.default_rng(seed), controller.network
    actions, readout = len(network.actions), network.readout
    first, *rest = (
        replace(
            layer,
            neurons=CubaLIF(layer.tau, layer.threshold, "zero", np.exp(random.uniform(-2, 4, layer.size))),
        )
        for layer in network.hidden
    )
    first = replace(first, weight=np.vstack([first.weight, random.normal(0, 0.5, (actions, first.size))]))
    readout = li_layer(
        np.hstack([readout.weight, random.normal(0, 0.02, readout.weight.shape)]),
        np.append(readout.bias, np.zeros(actions)),
        np.append(readout.tau, np.full(actions, 1000.0)),
    )
    network = Network(network.readings, (first, *rest), readout, network.actions, feedback=True)
    return replace(
        controller, network=network, recording=Recording.of(network, controller.recording.readings)
    )


def with_recurrence(controller, strength=1.0):
    """Every hidden layer also reads its own last output."""
    random, network = np.random.default_rng(1), controller.network
    hidden = tuple(
        replace(layer, recurrent=random.normal(0, strength / np.sqrt(layer.size), (layer.size, layer.size)))
        for layer in network.hidden
    )
    network = replace(network, hidden=hidden)
    return replace(
        controller, network=network, recording=Recording.of(network, controller.recording.readings)
    )


def with_ranges(controller, centre=0.0):
    """For five values that trained within 3 of `centre`, and have their limits at 6.

    The first is stuck after 25 steps and the second after 100. The third is steady only from 0.5 up.
    """
    trained, limits = (np.repeat([[centre - size], [centre + size]], 5, axis=1) for size in (3.0, 6.0))
    steady = limits.copy()
    steady[0, 2] = centre + 0.5
    ranges = Ranges(trained, limits, steady, np.array([[1.0, 0, 0, 0, 0], [1, 1, 0, 0, 0]]))
    return replace(controller, network=replace(controller.network, ranges=ranges))


def moving_readings(steps):
    """Five values for `with_ranges` that raise no alarm."""
    return np.random.default_rng(0).uniform(1, 2, (steps, 5))


def oval(points=200, half_width=1.1, straight=20.0, radius=4.0):
    """Rows of x, y and the widths to the right and left, evenly spaced, anticlockwise."""
    half = straight + np.pi * radius
    laps, along = np.divmod(np.arange(points) * 2 * half / points, half)
    bend = np.maximum(along - straight, 0) / radius
    line = (np.minimum(along, straight) - straight / 2 - 1j * radius * np.exp(1j * bend)) * (-1) ** laps
    return np.column_stack([line.real, line.imag, np.full((points, 2), half_width)])


def figure_of_eight(points=300):
    angle = np.linspace(0, 2 * np.pi, points, endpoint=False) + 1
    widths = 1 + 0.2 * np.column_stack([np.sin(5 * angle), np.cos(3 * angle)])
    return np.column_stack([20 * np.sin(angle), 10 * np.sin(2 * angle), widths])


def save_track(path, rows):
    names = ("x_m", "y_m", "w_tr_right_m", "w_tr_left_m")[: rows.shape[1]]
    np.savetxt(path, rows, "%.6f", delimiter=", ", header=", ".join(names))
    return path
