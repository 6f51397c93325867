"""What the exports of the shipped controllers must meet."""

from spikeloop import Score

INSTRUCTIONS = {"drone": 8_000, "racer": 130_000, "quadrotor": 15_000}
"""In a mean step."""
FLASH = {"drone": 10_000, "racer": 72_000, "quadrotor": 16_000}
"""Bytes, in fixed point."""
GUARD = 0.05
"""The share of the instructions that the guard may add."""
NEARNESS = {"drone": ("median_time_s", 0.03), "racer": ("median_pace", 0.01)}


def holds(world: str, compiled: Score, python: Score) -> bool:
    if world not in NEARNESS:
        return compiled.success == 1
    figure, share = NEARNESS[world]
    return compiled.success == 1 and abs(compiled[figure] / python[figure] - 1) <= share
