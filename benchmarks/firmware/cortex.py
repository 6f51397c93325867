"""Exported C on a Cortex-M4F in QEMU."""

import subprocess
from pathlib import Path

import numpy as np

from firmware.host import HERE, STRICT
from spikeloop.controller import Controller, Network
from spikeloop.evaluation.setup import Setup

GCC = ["arm-none-eabi-gcc", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16", *STRICT]
QEMU = ["qemu-system-arm", "-M", "mps2-an386", "-nographic", "-semihosting", "-icount", "shift=10", "-kernel"]
TICKS_PER_INSTRUCTION = 25.6
"""Under that -icount an instruction takes 1,024 ns, and the timer runs at 25 MHz."""
EPISODES = 8


def run(folder: Path, main: Path, *flags: str) -> subprocess.CompletedProcess[str]:
    sources = [str(each) for each in (folder / "controller.c", main, HERE / "startup.c")]
    linking = ["--specs=rdimon.specs", "-Wl,--section-start=.vectors=0", "-lm", "-o", "program.elf"]
    subprocess.run([*GCC, *flags, "-I.", *sources, *linking], cwd=folder, check=True)
    return subprocess.run(
        [*QEMU, "program.elf"],
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )


def flash_bytes(folder: Path) -> int:
    """Code and constants, with all that they draw from the libraries."""
    keep = ["-nostartfiles", "-Wl,--gc-sections,--entry=controller_step,--undefined=controller_reset"]
    subprocess.run([*GCC, *keep, "controller.c", "-lm", "-o", "alone.elf"], cwd=folder, check=True)
    sizes = subprocess.check_output(["arm-none-eabi-size", "alone.elf"], cwd=folder, text=True)
    return sum(map(int, sizes.splitlines()[1].split()[:2]))


def readings_in_flight(controller: Controller) -> np.ndarray:
    """Of the first episodes of the `standard` trial, each after a row of NaN."""
    setup = Setup.of(controller, perfect=True)
    (trial,) = setup.trials("standard")
    episodes = setup.episode_recorder.trace(
        controller.network, trial, range(EPISODES), trial.steps(controller.dt)
    )
    return np.vstack([np.insert(episode.readings, 0, np.nan, axis=0) for episode in episodes])


def instructions(network: Network, folder: Path, readings: np.ndarray) -> tuple[np.ndarray, int]:
    """Of each step, and of one in which everything fires."""
    readings.astype("<f4").tofile(folder / "readings.bin")
    np.append(_busiest_readings(network), _primed(network)).astype("<f4").tofile(folder / "worst.bin")
    result = run(folder, HERE / "count.c")
    result.check_returncode()
    idle, *steps, worst = np.rint(np.array(result.stdout.split(), float) / TICKS_PER_INSTRUCTION)
    assert 100 <= idle <= 103, f"100 no-ops were counted as {idle} instructions."
    return np.array(steps), int(worst)


def _busiest_readings(network: Network) -> np.ndarray:
    first, count = network.hidden[0], len(network.typical_sizes)
    if first.neurons.kind != "population":
        return np.ones(count)
    # In the middle of the tuning curves, every neuron works out its Gaussian.
    gains = network.weights_for_si[0][:count]
    return -(gains @ first.bias) / (gains**2).sum(axis=1)


def _primed(network: Network) -> np.ndarray:
    """Membranes from which every hidden neuron is active in the next step."""
    levels, level = [], 5e8
    for layer in network.hidden:
        # A delta neuron fires when its input is above its membrane.
        levels.append(-level if layer.neurons.kind == "delta" else level)
        # What a layer without spikes sends on must not outweigh the next one's membranes.
        level *= 1 if layer.neurons.spiking else 1e3
    return np.repeat(levels, network.hidden_sizes)
