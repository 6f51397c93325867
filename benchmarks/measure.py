"""One `spikeloop train` in a process of its own, measured from outside. For Linux and macOS."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

BYTES_PER_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def measure_training(world: str, *flags: str) -> dict[str, Any]:
    """`seconds`, `peak_gb`, and each figure as `trial.name`. Nothing compiled is reused."""
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    with tempfile.TemporaryDirectory() as folder:
        results, messages = Path(folder, "results"), Path(folder, "messages")
        command = [
            sys.executable,
            "-m",
            "spikeloop",
            "train",
            world,
            "--json",
            "--out",
            f"{folder}/run",
            *flags,
        ]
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
