"""The `spikeloop` command in a process of its own, measured from outside. For Linux and macOS."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024
SPIKELOOP = sys.executable, "-m", "spikeloop"

_CACHE = tempfile.TemporaryDirectory()
"""Compiled programs are shared within one benchmark, so its first run of a kind is the cold one."""


def measure_process(command: Sequence[str], cache: str = _CACHE.name) -> tuple[str, dict[str, float]]:
    """What it printed, and its `seconds`, `peak_gb` and whether it `failed`."""
    with tempfile.TemporaryDirectory() as folder:
        environment = {name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name}
        environment |= {
            "XDG_STATE_HOME": folder,
            "XDG_CACHE_HOME": cache,
            "PYTHONPATH": str(Path(__file__).parent),
        }
        results, messages = Path(folder, "results"), Path(folder, "messages")
        with results.open("w") as stdout, messages.open("w") as stderr:
            start = time.perf_counter()
            process = subprocess.Popen(command, stdout=stdout, stderr=stderr, env=environment)
            _, status, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        if status and not results.read_text():
            raise SystemExit(messages.read_text())
        return results.read_text(), {
            "failed": bool(status),
            "seconds": seconds,
            "peak_gb": usage.ru_maxrss * BYTES_PER_RSS_UNIT / 1e9,
        }


def flattened(trials: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {f"{trial}.{name}": value for trial, score in trials.items() for name, value in score.items()}


def measure_command(*arguments: str, cache: str = _CACHE.name) -> dict[str, Any]:
    """`seconds`, `peak_gb`, and each figure as `trial.name`."""
    output, cost = measure_process([*SPIKELOOP, *arguments, "--json"], cache)
    return flattened(json.loads(output)["trials"]) | cost


def measure_training(world: str, *flags: str, cache: str = _CACHE.name) -> dict[str, Any]:
    """Of a run that is not kept."""
    with tempfile.TemporaryDirectory() as folder:
        return measure_command("train", world, "--out", folder, *flags, cache=cache)
