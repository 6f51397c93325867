"""From one node of neurons to a layer that gives the same spikes, or a refusal by the node's name."""

from dataclasses import replace

import nir
import numpy as np

from spikeloop._util.errors import SpikeloopError
from spikeloop.controller import Layer
from spikeloop.controller.neurons.cuba import CubaLIF
from spikeloop.controller.neurons.late_lif import LateLIF
from spikeloop.controller.neurons.li import LI
from spikeloop.controller.neurons.lif import LIF
from spikeloop.interop.nir.graph import field_of
from spikeloop.interop.nir.stepping import Stepping
from spikeloop.interop.nir.tools import TOOLS, Reset, Tool

FORGETFUL = 1e-3
"""A time constant, in steps, after which exactly nothing is left."""
LEAKLESS = 1e18
"""A time constant, in steps, with which exactly nothing is lost."""


def leaky_layer(title: str, node: nir.NIRNode, weight: np.ndarray, bias: np.ndarray, how: Stepping) -> Layer:
    """The layer for an LI node."""
    leak, gain, rest = _dynamics(title, node, len(bias), how, None)
    initial = _initial(_start(title, rest, how), 0.0)
    return Layer(tidy(weight * gain), tidy(gain * bias + leak * rest), LI(_steps(leak), initial=initial))


def spiking_layer(
    title: str,
    node: nir.NIRNode,
    weight: np.ndarray,
    bias: np.ndarray,
    how: Stepping,
    reset: Reset,
    ours: bool,
) -> Layer:
    """The layer for a LIF node. Its membranes are the node's minus an origin, which makes the reset ours."""
    leak, gain, rest = _dynamics(title, node, len(bias), how, reset)
    threshold, written = (field_of(title, node, name, len(bias)) for name in ("v_threshold", "v_reset"))
    # Tools write a v_reset of 0 whatever they do, so only another value says anything.
    if written.any() and (reset == "subtract" or not np.allclose(written, reset, rtol=1e-6, atol=0)):
        advice = "A layer can have only one." if np.ptp(written) else f"Give --reset={written[0]:.7g}."
        raise SpikeloopError(f"{title} has a v_reset that is not the stated reset. {advice}")
    if how.tool and how.tool.has_beta and (threshold < 0).any():
        raise SpikeloopError(
            f"{title} has a negative threshold, so {how.tool.title} resets it before it fires."
        )
    origin = 0.0 if reset == "subtract" else reset
    tau, level = _steps(leak), _just_above(threshold - origin, ours)
    initial = _initial(_start(title, rest, how), origin)
    neurons: LIF | LateLIF
    if reset == "subtract" and how.tool and _resets_late(how.tool, leak):
        neurons = LateLIF(tau, level, how.tool.fires_late, initial=initial)
    else:
        neurons = LIF(tau, level, "subtract" if reset == "subtract" else "zero", initial=initial)
    return Layer(tidy(weight * gain), tidy(gain * bias + leak * (rest - origin)), neurons)


def current_based_layer(
    title: str, node: nir.NIRNode, weight: np.ndarray, bias: np.ndarray, how: Stepping, reset: Reset
) -> Layer:
    """The layer for a CubaLIF node of our own, which is stepped as an LI node followed by a LIF node."""
    if field_of(title, node, "v_leak", len(bias)).any():
        raise SpikeloopError(f"{title} has a v_leak that is not 0, which no export of ours has.")
    w_in = field_of(title, node, "w_in", len(bias))
    leak, _, _ = _dynamics(title, nir.LI(node.tau_syn, node.w_in, node.v_leak), len(bias), how, None)
    membrane = nir.LIF(node.tau_mem, node.r, node.v_leak, node.v_threshold, node.v_reset)
    layer = spiking_layer(title, membrane, weight * w_in, bias * w_in, how, reset, ours=True)
    return replace(layer, neurons=CubaLIF(layer.tau, layer.threshold, "zero", _steps(leak)))


def tidy(values: np.ndarray) -> np.ndarray:
    """As float32 if that is what they were before an export scaled them, which undoes its rounding."""
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return single if np.allclose(single, values, rtol=1e-13, atol=0) else values


def _dynamics(
    title: str, node: nir.NIRNode, size: int, how: Stepping, reset: Reset | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The leak, gain and rest of v ← v + leak·(rest − v) + gain·I."""
    has_beta = bool(how.tool and how.tool.has_beta)
    # A β of 1 is written as an infinite tau, and one above 1 as a negative tau.
    tau, r = (field_of(title, node, name, size, may_be_infinite=has_beta) for name in ("tau", "r"))
    rest = field_of(title, node, "v_leak", size)
    with np.errstate(divide="ignore", over="ignore"):
        if how.tool:
            _require_written_by(how.tool, title, tau, r, rest, how.dt)
        elif reset is not None:
            _require_no_late_reset(title, tau, r, how.dt, reset)
        leak = how.leak(tau)
    if has_beta:
        return leak.clip(0, 1), np.ones(size), rest
    if (tau <= 0).any():
        raise SpikeloopError(
            f"{title} has a tau that is not positive. If snnTorch or Spyx wrote it, give --tool."
        )
    # A tau of one step, stored in float32, may come out a hair shorter.
    if (leak > 1 + 1e-6).any():
        advice = f"Give {how.tool.flags}." if how.tool else "Check --dt."
        raise SpikeloopError(
            f"{title} has a tau of {tau.min():g} s, so an Euler step of {how.dt:g} s overshoots. {advice}"
        )
    return leak, leak * r, rest


def _require_written_by(
    tool: Tool, title: str, tau: np.ndarray, r: np.ndarray, rest: np.ndarray, dt: float
) -> None:
    if not tool.wrote(r, dt / tau).all() or (tool.has_beta and rest.any()):
        expected = tool.writes + " and no v_leak" * tool.has_beta
        raise SpikeloopError(
            f"{title} is not as {tool.title} writes it, with {expected}. Check --tool, and --dt, "
            f"which is {dt:g}."
        )


def _require_no_late_reset(title: str, tau: np.ndarray, r: np.ndarray, dt: float, reset: Reset) -> None:
    """No flag but --tool describes these tools, and their way of writing r gives them away."""
    for tool in TOOLS.values():
        differs = tool.fires_late or (tool.subtracts_late and reset == "subtract")
        steps = (tool.dt, dt) if tool.fires_late else (tool.dt,)
        if differs and any(tool.wrote(r, each / tau).all() for each in steps if each):
            raise SpikeloopError(
                f"{title} has {tool.writes}, as {tool.title} writes it, and that tool does not follow NIR's "
                f"equations. Give {tool.flags}."
            )


def _start(title: str, rest: np.ndarray, how: Stepping) -> np.ndarray:
    if how.initial_membrane is None and rest.any():
        raise SpikeloopError(
            f"{title} has a v_leak that is not 0, and a NIR graph does not say where membranes start. "
            "Give --initial-membrane zero or v_leak, or name the --tool."
        )
    return rest if how.initial_membrane == "v_leak" else np.zeros(rest.shape)


def _initial(start: np.ndarray, origin: float) -> np.ndarray | None:
    return None if np.allclose(start, origin, rtol=1e-6, atol=0) else tidy(start - origin)


def _resets_late(tool: Tool, leak: np.ndarray) -> bool:
    # With no leak between them, the two steps are as good as one.
    return tool.fires_late or (tool.subtracts_late and bool(leak.any()))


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
