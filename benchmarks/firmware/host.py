"""Exported C on this machine, under the address and undefined-behaviour sanitizers."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import spikeloop
from spikeloop.controller import Controller, Network
from spikeloop.evaluation.external import score_outside
from spikeloop.evaluation.setup import Setup

HERE = Path(__file__).parent
STRICT = ["-std=c99", "-O2", "-Wall", "-Wextra", "-pedantic", "-Wconversion", "-Wdouble-promotion", "-Werror"]
SANITIZED = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


def build(folder: Path, main: Path, *flags: str) -> Path:
    program = folder / "-".join([main.stem, *flags])
    sources = [folder / "controller.c", main]
    command = ["gcc", *STRICT, *SANITIZED, *flags, f"-I{folder}", *sources, "-lm", "-o", program]
    subprocess.run(list(map(str, command)), check=True)
    return program


@dataclass
class Compiled:
    """An export in `folder`, behind `pipe.c`."""

    network: Network
    folder: Path
    fixed: bool
    core: bool = False

    def __post_init__(self) -> None:
        self._program = build(self.folder, HERE / "pipe.c", "-Wno-sign-conversion", *["-DCORE"] * self.core)

    @contextmanager
    def running(self, count: int) -> Iterator[Any]:
        """Gives a function from a row of readings for each of `count` controllers to a record of each."""
        neurons, actions = sum(self.network.hidden_sizes), len(self.network.actions)
        value, whole = (
            np.int16 if self.core else np.float32,
            np.int64 if self.network.has_memory else np.int32,
        )
        level = whole if self.fixed else np.float32
        fields = [
            ("actions", value, (actions,)),
            ("membranes", level, (neurons + self.network.readout.size,)),
        ]
        numbers = [(name, np.intc) for name in ("status", "alarms", "alarm_reading", "alarm_steps")]
        record = np.dtype([*numbers, *fields, ("spikes", np.uint8, (neurons,))])
        with subprocess.Popen(
            [self._program, str(count)], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        ) as c:

            def step(readings: np.ndarray) -> np.ndarray:
                assert c.stdin and c.stdout
                c.stdin.write(np.asarray(readings, value).tobytes())
                c.stdin.flush()
                return np.frombuffer(c.stdout.read(count * record.itemsize), record, count)

            yield step
        assert c.returncode == 0

    def score(self, controller: Controller, name: str) -> spikeloop.Score:
        """In closed loop, on the cases of `evaluate`."""
        setup = Setup.of(controller, perfect=True)
        (trial,) = setup.trials(name)
        with self.running(trial.episodes) as step:

            def steer(readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
                records = step(readings)
                return records["actions"], records["spikes"].sum(axis=1)

            return score_outside(setup.world, trial, controller.network, steer)

    def in_rotorpy(self, controller: Controller, episodes: int | None) -> dict[str, spikeloop.Score]:
        with _CompiledPilot(self) as pilot:
            stand_in = type("StandIn", (Controller,), {"start": lambda _: pilot})(**vars(controller))
            return spikeloop.transfer(stand_in, "rotorpy", episodes=episodes)


class _CompiledPilot(ExitStack):
    def __init__(self, compiled: Compiled) -> None:
        super().__init__()
        self._compiled = compiled

    def reset(self) -> None:
        self.close()
        self._step = self.enter_context(self._compiled.running(1))

    def step(self, readings: np.ndarray) -> np.ndarray:
        (record,) = self._step(readings)
        self.spikes = (record["spikes"],)
        return record["actions"].astype(float)
