"""The page's size, and its frame rate in headless Chromium, which must be on the PATH.

Prints a Markdown table, and exits 1 if the page misses a target.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright
from targets import print_header, print_row

import spikeloop

SECONDS = 10
WINDOWS = {"phone": (360, 740, 2), "laptop": (1440, 900, 2), "ultrawide": (3440, 1440, 1)}
FRAME_TIMES = """seconds => new Promise(done => {
    const times = [];
    requestAnimationFrame(function frame(now) {
        times.push(now / 1000);
        if (times.at(-1) - times[0] < seconds) requestAnimationFrame(frame);
        else done(times);
    });
})"""


def main() -> int:
    misses = 0
    print_header(
        "view", "page", *(f"{name}, {w} × {h} at {scale}×" for name, (w, h, scale) in WINDOWS.items())
    )
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for view, controller in {"drone": None, "racer": None, "quadrotor": "quadrotor"}.items():
            path, cells = spikeloop.play(controller, Path(folder, f"{view}.html")), []
            for width, height, scale in WINDOWS.values():
                page = browser.new_page(
                    viewport={"width": width, "height": height}, device_scale_factor=scale
                )
                page.goto(f"{path.as_uri()}#{view}")
                page.wait_for_timeout(4000)  # Until the charts are full.
                rate = 1 / np.diff(page.evaluate(FRAME_TIMES, SECONDS)).mean()
                page.close()
                misses += rate < 59
                cells.append(f"{rate:.1f} frames/s" + " **missed**" * int(rate < 59))
            misses += path.stat().st_size > 1e6
            print_row(view, f"{path.stat().st_size / 1000:.0f} kB", *cells)
    return min(int(misses), 1)


if __name__ == "__main__":
    sys.exit(main())
