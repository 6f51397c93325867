"""The live episodes of an environment, each known by a ticket, and the processes that step them."""

import contextlib
import itertools
import os
import secrets
import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from spikeloop._util.compiling import cores
from spikeloop._util.user_errors import place_among
from spikeloop.core.simulated_world import Faults
from spikeloop.worlds.gymnasium.copies import Maker, pickled
from spikeloop.worlds.gymnasium.instances import (
    FAULTED,
    REWARD,
    TERMINATED,
    TRUNCATED,
    Fault,
    Instances,
    Method,
    Reply,
    Request,
)
from spikeloop.worlds.gymnasium.worker import Worker

MOST_LIVE = 1024
"""Beyond so many episodes, or twice the largest batch, the one that has waited longest is ended."""
USUAL_BATCH = 32
LEAST_SHARE = 200e-6
"""Seconds of a batch's step that a process must get, to outweigh the messages to it."""
SLOW_STEP = 250e-6
"""With steps of more seconds than this, the learner mostly waits, and needs no core to itself."""


def processes_for(step_seconds: float, available: int) -> int:
    """How many should step the instances, the calling one included."""
    spare = available if step_seconds > SLOW_STEP else available - 1
    return max(1, min(spare, USUAL_BATCH, int(USUAL_BATCH * step_seconds / LEAST_SHARE)))


def describe(fault: Fault, name: str) -> str:
    return f"{name}'s {fault.method} fails{place_among(fault.lines)}: {fault.text}"


@dataclass(eq=False)
class _Host:
    """A process, as the pool sees it."""

    stepper: Instances | Worker
    live: int = 0
    released: list[int] = field(default_factory=list)


class Pool:
    """Any thread may call it. Its results have a row for each episode, with the columns of `instances`."""

    def __init__(self, name: str, make: Maker, size: int, time_limit: int, step_seconds: float) -> None:
        """`size` counts the values of an observation."""
        self.faults = Faults()
        self._name, self._make, self._time_limit = name, make, time_limit
        self._processes = processes_for(step_seconds, cores()) if os.name == "posix" else 1
        self._faulted = np.zeros(size - REWARD)
        self._faulted[[TRUNCATED, FAULTED]] = 1
        self._lock = threading.Lock()
        # A random first ticket keeps these apart from those of another pool, as in a checkpoint.
        self._tickets = itertools.count(secrets.randbits(63) + 1)
        self._live: dict[int, tuple[_Host, int]] = {}
        """Each episode's host and its steps so far. The one that has waited longest is first."""
        self._most_live, self._cores = MOST_LIVE, cores()
        self._hosts: list[_Host] = []
        weakref.finalize(self, _close_all, self._hosts)

    def reset(self, seeds: np.ndarray) -> tuple[list[int], np.ndarray]:
        """Begin an episode for each seed, and give their tickets too."""
        with self._in_turn():
            self._make_room(len(seeds))
            while len(self._live) + len(seeds) > self._most_live:
                self._end(next(iter(self._live)))
            self._start_hosts(several=len(self._live) + len(seeds) > 1)
            tickets, shares = [next(self._tickets) for _ in seeds], dict[_Host, list[int]]()
            for number, ticket in enumerate(tickets):
                host = min(self._hosts, key=lambda each: each.live)
                host.live += 1
                self._live[ticket] = host, 0
                shares.setdefault(host, []).append(number)
            return tickets, self._run("reset", shares, tickets, seeds)

    def step(self, tickets: list[int], steps: list[int], actions: np.ndarray) -> np.ndarray:
        """Step each episode that has taken just so many `steps`. Any other is truncated and faulted."""
        with self._in_turn():
            self._make_room(len(tickets))
            if not (finite := np.isfinite(actions)).all():
                for number in np.flatnonzero(~finite.all(axis=1)).tolist():
                    self._end(tickets[number])
            shares, first_rows, repeats, last_steps = dict[_Host, list[int]](), dict[int, int](), [], []
            for number, (ticket, taken) in enumerate(zip(tickets, steps, strict=True)):
                if ticket in first_rows:
                    # A block of a trial is filled up with repeats of its last row.
                    first = first_rows[ticket]
                    if taken == steps[first] and actions[number].tobytes() == actions[first].tobytes():
                        repeats.append((number, first))
                elif (episode := self._live.get(ticket)) and episode[1] == taken:
                    del self._live[ticket]
                    self._live[ticket], first_rows[ticket] = (episode[0], taken + 1), number
                    shares.setdefault(episode[0], []).append(number)
                    if taken + 1 == self._time_limit:
                        last_steps.append(number)
            rows = self._run("step", shares, tickets, actions)
            for number in last_steps:
                rows[number, TRUNCATED] = 1
                self._end(tickets[number])
            for number, first in repeats:
                rows[number] = rows[first]
            return rows

    def _make_room(self, batch: int) -> None:
        """A sweep has a run on each core, and each has a batch in training and another in a trial."""
        self._most_live = max(self._most_live, 4 * batch * self._cores)

    def release(self, tickets: Sequence[int]) -> None:
        """End these episodes, so that their instances can begin others."""
        with self._in_turn():
            for ticket in tickets:
                self._end(ticket)

    @contextlib.contextmanager
    def _in_turn(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except BaseException:
                # After Ctrl-C nobody knows which instances have taken their step.
                self._live.clear()
                _close_all(self._hosts)
                raise

    def _run(
        self, method: Method, shares: dict[_Host, list[int]], tickets: list[int], given: np.ndarray
    ) -> np.ndarray:
        """Each host does the rows of its share, and the rest are faulted."""
        rows, requests = np.empty((len(tickets), len(self._faulted))), {}
        rows[:] = self._faulted
        for host, share in shares.items():
            requests[host] = Request(method, [tickets[each] for each in share], given[share], host.released)
            host.released = []
            if isinstance(host.stepper, Worker):
                host.stepper.send(requests[host])
        # This process comes first, and so works while the others do.
        for host in [host for host in self._hosts if host in shares]:
            stepper, share = host.stepper, shares[host]
            reply = stepper.receive() if isinstance(stepper, Worker) else stepper.answer(requests[host])
            rows[share], faults = reply or self._bury(host, requests[host])
            if faults:
                self.faults = Faults(self.faults.episodes + len(faults), describe(faults[-1], self._name))
            for place in rows[share, TERMINATED:].nonzero()[0].tolist():
                self._end(tickets[share[place]])
        return rows

    def _end(self, ticket: int) -> None:
        if episode := self._live.pop(ticket, None):
            episode[0].live -= 1
            episode[0].released.append(ticket)

    def _bury(self, host: _Host, request: Request) -> Reply:
        """What a worker that has died would have answered. The next reset starts another."""
        self._hosts.remove(host)
        fault = Fault(request.method, f"The process that ran it ended, with status {host.stepper.close()}.")
        lost = [ticket for ticket, (own, _) in self._live.items() if own is host]
        for ticket in lost:
            self._end(ticket)
        return Reply(np.tile(self._faulted, (len(request.tickets), 1)), [fault] * len(lost))

    def _start_hosts(self, several: bool) -> None:
        if not self._hosts:
            self._hosts.append(_Host(Instances(self._make)))
        if several and len(self._hosts) < self._processes:
            self._hosts += map(_Host, _started(self._make, self._processes - len(self._hosts)))
            self._processes = len(self._hosts)


def _started(make: Maker, count: int) -> list[Worker]:
    """Those of `count` new workers that could make the environment. None can, if it cannot be pickled."""
    workers: list[Worker] = []
    with contextlib.suppress(Exception):
        content = pickled(make)
        workers.extend(Worker() for _ in range(count))
    for worker in workers:
        worker.send(content)
    ready = [worker for worker in workers if worker.receive()]
    for worker in set(workers).difference(ready):
        worker.close()
    return ready


def _close_all(hosts: list[_Host]) -> None:
    while hosts:
        hosts.pop().stepper.close()
