"""From one node of neurons to a layer that gives the same spikes, or a refusal by the node's name."""

from typing import Literal, NamedTuple

import nir
import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller import Layer
from spikeloop.controller.neurons.base import FORGETFUL, LEAKLESS, Neurons
from spikeloop.controller.neurons.cuba import CubaLIF
from spikeloop.controller.neurons.late_lif import LateLIF, LateReset
from spikeloop.controller.neurons.li import LI
from spikeloop.controller.neurons.lif import LIF
from spikeloop.interop.nir.graph import Link, field_of
from spikeloop.interop.nir.stepping import Stepping
from spikeloop.interop.nir.tools import TOOLS, Reset, Tool


class Weights(NamedTuple):
    """What feeds a node of neurons, as in a `Layer`."""

    weight: np.ndarray
    bias: np.ndarray
    recurrent: np.ndarray | None = None

    def times(self, gain: np.ndarray) -> "Weights":
        recurrent = None if self.recurrent is None else self.recurrent * gain
        return Weights(self.weight * gain, self.bias * gain, recurrent)

    def layer(self, neurons: Neurons, drift: np.ndarray) -> Layer:
        """`drift` is what each step adds to the membranes without any input."""
        recurrent = None if self.recurrent is None else tidy(self.recurrent)
        return Layer(tidy(self.weight), tidy(self.bias + drift), neurons, recurrent)


def leaky_layer(link: Link, weights: Weights, how: Stepping) -> Layer:
    """The layer for an LI node."""
    size = len(weights.bias)
    (leak, gain), rest = _dynamics(link, "tau", "r", size, how), _rest(link, size, how)
    neurons = LI(_steps(leak), initial=_initial(link, rest, 0.0, how))
    return weights.times(gain).layer(neurons, leak * rest)


def spiking_layer(link: Link, weights: Weights, how: Stepping, reset: Reset, delay: bool) -> Layer:
    """For a LIF or CubaLIF node. Its membranes are the node's minus an origin, which makes the reset ours."""
    size, has_synapse = len(weights.bias), isinstance(link.node, nir.CubaLIF)
    tau_field, origin = "tau_mem" if has_synapse else "tau", 0.0 if reset == "subtract" else reset
    if not (how.tool or how.ours):
        _require_no_late_reset(link, tau_field, size, how.dt, reset)
    (leak, gain), rest = _dynamics(link, tau_field, "r", size, how), _rest(link, size, how)
    drift, synapse_tau = leak * (rest - origin), None
    if has_synapse:
        synapse_tau, synapse_gain = _synapse(link, rest, how, reset)
        gain, drift = gain * synapse_gain, np.zeros(size)
    tau, level = _steps(leak), _just_above(_threshold(link, size, how, reset) - origin, how.ours)
    initial = _initial(link, rest, origin, how)
    kind: Literal["subtract", "zero"] = "subtract" if reset == "subtract" else "zero"
    neurons: Neurons
    if how.tool and (late := _late_reset(link, how.tool, leak, reset, delay)):
        neurons = LateLIF(tau, level, how.tool.fires_late, late, synapse_tau, initial=initial)
    elif has_synapse:
        neurons = CubaLIF(tau, level, kind, synapse_tau, initial=initial)
    else:
        neurons = LIF(tau, level, kind, initial=initial)
    return weights.times(gain).layer(neurons, drift)


def tidy(values: np.ndarray) -> np.ndarray:
    """As float32 if that is what they were before an export scaled them, which undoes its rounding."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return single if np.allclose(single, values, rtol=1e-13, atol=0) else values


def _dynamics(
    link: Link, tau_field: str, r_field: str, size: int, how: Stepping
) -> tuple[np.ndarray, np.ndarray]:
    """The leak and gain of v ← v + leak·(rest − v) + gain·I, for a membrane or a synapse."""
    has_beta = bool(how.tool and how.tool.has_beta)
    # A β of 1 is written as an infinite tau, and one above 1 as a negative tau.
    tau, r = (field_of(link, name, size, may_be_infinite=has_beta) for name in (tau_field, r_field))
    with np.errstate(divide="ignore", over="ignore"):
        if how.tool and not how.tool.wrote(r, how.dt / tau).all():
            raise SpikeloopError(
                f"{link.title} is not as {how.tool.title} writes it, with "
                f"{how.tool.writes.format(r=r_field, tau=tau_field)}. Check --tool, and --dt, which is "
                f"{how.dt:g}."
            )
        leak = how.leak(tau)
    if has_beta:
        return leak.clip(0, 1), np.ones(size)
    if (tau <= 0).any():
        raise SpikeloopError(
            f"{link.title} has a {tau_field} that is not positive. If snnTorch or Spyx wrote it, give --tool."
        )
    # A tau of one step, stored in float32, may come out a hair shorter.
    if (leak > 1 + 1e-6).any():
        advice = f"Give {how.tool.flags}." if how.tool else "Check --dt."
        raise SpikeloopError(
            f"{link.title} has a {tau_field} of {tau.min():g} s, so an Euler step of {how.dt:g} s "
            f"overshoots. {advice}"
        )
    return leak, leak * r


def _synapse(link: Link, rest: np.ndarray, how: Stepping, reset: Reset) -> tuple[np.ndarray, np.ndarray]:
    """Its time constant in steps, and the current that it comes to with a steady input of 1."""
    if how.tool is TOOLS["norse"] and reset == "subtract":
        raise SpikeloopError(f"{link.title} is a LIFCell of Norse, which cannot reset by subtraction.")
    # Our bias passes through the synapse, so it cannot stand in for a v_leak.
    if not np.allclose(rest, 0.0 if reset == "subtract" else reset, rtol=1e-6, atol=0):
        raise SpikeloopError(
            f"{link.title} has a v_leak other than its reset value, or than 0 if it subtracts. Only a LIF "
            "node may."
        )
    leak, gain = _dynamics(link, "tau_syn", "w_in", len(rest), how)
    if not leak.all():
        raise SpikeloopError(f"{link.title} has a synapse that does not leak, and ours all do.")
    # Norse, like snnTorch, adds each input whole, although it writes a w_in of 1.
    return _steps(leak), (1.0 if how.tool else gain) / leak


def _rest(link: Link, size: int, how: Stepping) -> np.ndarray:
    rest = field_of(link, "v_leak", size)
    if how.tool and how.tool.has_beta and rest.any():
        raise SpikeloopError(
            f"{link.title} is not as {how.tool.title} writes it, with no v_leak. Check --tool."
        )
    return rest


def _threshold(link: Link, size: int, how: Stepping, reset: Reset) -> np.ndarray:
    threshold, written = (field_of(link, name, size) for name in ("v_threshold", "v_reset"))
    # Tools write a v_reset of 0 whatever they do, so only another value says anything.
    if written.any() and (reset == "subtract" or not np.allclose(written, reset, rtol=1e-6, atol=0)):
        advice = "A layer can have only one." if np.ptp(written) else f"Give --reset={written[0]:.7g}."
        raise SpikeloopError(f"{link.title} has a v_reset that is not the stated reset. {advice}")
    if how.tool and how.tool.has_beta and (threshold < 0).any():
        raise SpikeloopError(
            f"{link.title} has a negative threshold, so {how.tool.title} resets it before it fires."
        )
    return threshold


def _require_no_late_reset(link: Link, tau_field: str, size: int, dt: float, reset: Reset) -> None:
    """No flag but --tool describes these tools, and their way of writing r gives them away."""
    tau, r = (field_of(link, name, size) for name in (tau_field, "r"))
    for tool in TOOLS.values():
        differs = tool.fires_late or (tool.subtracts_late and (reset == "subtract" or not link.plain))
        steps = (tool.dt, dt) if tool.fires_late else (tool.dt,)
        with np.errstate(divide="ignore", over="ignore"):
            if differs and any(tool.wrote(r, each / tau).all() for each in steps if each):
                raise SpikeloopError(
                    f"{link.title} has {tool.writes.format(r='r', tau=tau_field)}, as {tool.title} writes "
                    f"it, and that tool does not follow NIR's equations. Give {tool.flags}."
                )


def _initial(link: Link, rest: np.ndarray, origin: float, how: Stepping) -> np.ndarray | None:
    if how.initial_membrane is None and rest.any():
        raise SpikeloopError(
            f"{link.title} has a v_leak that is not 0, and a NIR graph does not say where membranes start. "
            "Give --initial-membrane zero or v_leak, or name the --tool."
        )
    start = rest if how.initial_membrane == "v_leak" else np.zeros(rest.shape)
    return None if np.allclose(start, origin, rtol=1e-6, atol=0) else tidy(start - origin)


def _late_reset(link: Link, tool: Tool, leak: np.ndarray, reset: Reset, delay: bool) -> LateReset | None:
    """None where the tool's rule gives the spikes of ours."""
    if not tool.subtracts_late:
        return None
    if reset != "subtract":
        # snnTorch's Leaky clears the membrane before it adds the input, and its other neurons after.
        return "zero" if delay and not link.plain else None
    if not delay:
        return "subtract-at-once"
    # With no leak between them, the two steps are as good as one.
    return "subtract" if tool.fires_late or leak.any() else None


def _steps(leak: np.ndarray) -> np.ndarray:
    """The time constants that leak so much."""
    with np.errstate(divide="ignore"):
        steps = np.abs(1 / np.log1p(-leak.clip(max=1))).clip(FORGETFUL, LEAKLESS)
    # As `tidy`, but judged by the leak, which keeps few digits of a time constant far below one step.
    single = steps.astype(np.float32).astype(float)
    return single if np.allclose(-np.expm1(-1 / single), leak, rtol=1e-13, atol=0) else steps


def _just_above(threshold: np.ndarray, ours: bool) -> np.ndarray:
    """NIR fires above the threshold and we fire on it."""
    # A float32 step up holds in either precision. Our own export took a finer step down only from a
    # threshold that float32 cannot hold.
    single = threshold.astype(np.float32)
    finer = ours & (single != threshold)
    above = np.where(finer, np.nextafter(threshold, np.inf), np.nextafter(single, np.inf))
    # JAX flushes the tiniest numbers to 0, and a neuron at rest must not fire on a threshold of 0.
    return np.where(threshold == 0, np.finfo(np.float32).tiny, above)
