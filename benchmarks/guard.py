"""Count a guard's false alarms in healthy episodes, and time its alarms on faulty sensors.

    python benchmarks/guard.py                      the shipped controllers
    python benchmarks/guard.py runs/a runs/b        these controllers

The healthy episodes are those that are not lost, of every trial on a seed that training never saw, and of the
main trial run ten times as long. Prints a Markdown table, and exits 1 if there is a false alarm.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from targets import print_header, print_row

import spikeloop
from spikeloop.controller import Controller
from spikeloop.controller.guard import Guard, Thresholds
from spikeloop.evaluation.cost_trial import main_trial
from spikeloop.evaluation.setup import Setup
from spikeloop.worlds import BUILT_IN

SEED, LONG_EPISODES, AT_ONCE = 1, 16, 100
LONGEST_WAIT = 300


def healthy_episodes(controller: Controller) -> Iterator[np.ndarray]:
    """The readings of each, as `[step, value]`. The long ones come last."""
    setup = Setup.of(controller)
    main = main_trial(trials := setup.trials())
    for trial in (*trials, replace(main, seconds=10 * main.seconds, episodes=LONG_EPISODES)):
        for first in range(0, trial.episodes, AT_ONCE):
            numbers, steps = range(trial.episodes)[first : first + AT_ONCE], trial.steps(controller.dt)
            episodes = setup.episode_recorder.trace(controller.network, trial, numbers, steps, seed=SEED)
            yield from (each.readings for each in episodes if each.ending != "lost")


def first_alarm(controller: Controller, thresholds: Thresholds, rows: np.ndarray) -> int | None:
    """The number of the step, from 1."""
    guard = Guard(controller.network.readings, thresholds)
    findings = guard.at_rest
    for step, row in enumerate(rows, start=1):
        findings, _ = guard.check(findings, row)
        if findings.raised:
            return step
    return None


def frozen(rows: np.ndarray, places: int | slice) -> np.ndarray:
    """The second half of an episode, in which these values keep what they had at its middle."""
    rows = np.resize(rows[len(rows) // 2 :], (LONGEST_WAIT, rows.shape[1]))
    rows[:, places] = rows[0, places]
    return rows


def main() -> int:
    false_alarms = 0
    print_header(
        "controller",
        "healthy steps",
        "false alarms",
        "false in the core",
        "one frozen",
        "all frozen",
        "a million",
        "the core watches",
    )
    for name in sys.argv[1:] or BUILT_IN:
        controller = spikeloop.load(name)
        assert controller.network.ranges, f"{name} has no ranges."
        fixed, floats = spikeloop.fixed_point(controller), controller.network.ranges.thresholds()
        core, steps, alarms = fixed.core_thresholds(), 0, np.zeros(2, int)
        assert core
        for rows in healthy_episodes(controller):
            rows = rows.astype(np.float32)
            found = first_alarm(controller, floats, rows), first_alarm(controller, core, fixed.encode(rows))
            steps, alarms = steps + len(rows), alarms + [each is not None for each in found]
        places = range(count := rows.shape[1])
        waits = [wait for place in places if (wait := first_alarm(controller, floats, frozen(rows, place)))]
        wild = sum(
            bool(first_alarm(controller, floats, 1e6 * np.eye(count)[[place]] + rows[0])) for place in places
        )
        print_row(
            name,
            f"{steps:,}",
            *map(str, alarms),
            f"{len(waits)} of {count}" + (f", within {max(waits)} steps" if waits else ""),
            f"{wait} steps"
            if (wait := first_alarm(controller, floats, frozen(rows, slice(None))))
            else "no alarm",
            f"{wild} of {count}",
            f"{np.count_nonzero(core.stuck_steps)} of {count}",
        )
        false_alarms += alarms.sum()
    return int(false_alarms > 0)


if __name__ == "__main__":
    sys.exit(main())
