"""The `spikeloop` command in a process of its own, measured from outside. For Linux and macOS."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def measure_command(*arguments: str) -> dict[str, Any]:
    """`seconds`, `peak_gb`, and each figure as `trial.name`. Nothing compiled is reused."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false", "XDG_STATE_HOME": folder}
        results, messages = Path(folder, "results"), Path(folder, "messages")
        command = [sys.executable, "-m", "spikeloop", *arguments, "--json"]
        with results.open("w") as stdout, messages.open("w") as stderr:
            start = time.perf_counter()
            process = subprocess.Popen(command, stdout=stdout, stderr=stderr, env=environment)
            _, _, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - start
        if not results.read_text():
            raise SystemExit(messages.read_text())
        trials = json.loads(results.read_text())["trials"]
    figures = {f"{trial}.{name}": value for trial, score in trials.items() for name, value in score.items()}
    return figures | {"seconds": seconds, "peak_gb": usage.ru_maxrss * BYTES_PER_RSS_UNIT / 1e9}


def measure_training(world: str, *flags: str) -> dict[str, Any]:
    """Of a run that is not kept."""
    with tempfile.TemporaryDirectory() as folder:
        return measure_command("train", world, "--out", folder, *flags)
