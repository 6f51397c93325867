"""Runs `Dynamics` in a fresh interpreter, for a process that was forked.

A fork copies JAX's runtime but not its threads, so JAX aborts or hangs there. Gymnasium's `AsyncVectorEnv`
forks by default, and its workers are daemons, which `multiprocessing` forbids to have children.
"""

import contextlib
import itertools
import multiprocessing
import os
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping
from functools import cache, partial
from multiprocessing.connection import Connection
from typing import Any

import jax

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.user_errors import user_errors
from spikeloop.interop.simulators.dynamics import Dynamics
from spikeloop.interop.simulators.pickling import PicklableWorld

_IMPORTED_BY = os.getpid()
_numbers = itertools.count()


def is_forked() -> bool:
    """The second test is for a worker whose parent used JAX but never imported this module."""
    by_multiprocessing = multiprocessing.parent_process() and multiprocessing.get_start_method(True) == "fork"
    return os.getpid() != _IMPORTED_BY or bool(by_multiprocessing)


class RemoteDynamics:
    """Has the methods of `Dynamics`, and runs them in the one server that this process has."""

    def __init__(self, source: str | PicklableWorld, imperfections: Mapping[str, Any]) -> None:
        server, number = _server_of(os.getpid()), next(_numbers)
        weakref.finalize(self, server.unused.append, number)
        call = partial(server.call, number)
        call("open", source, imperfections)
        self.describe, self.identity = partial(call, "describe"), partial(call, "identity")
        self.reset, self.step = partial(call, "reset"), partial(call, "step")


class _Server:
    """It ends when its pipe closes, and so with this process, however that ends."""

    def __init__(self) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        self._lock, self._requests = threading.Lock(), itertools.count()
        self.unused: list[int] = []
        # By default, the first server would take most of a GPU's memory.
        environment = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", **os.environ}
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=environment | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                # Ctrl-C is for the caller to handle.
                process_group=0,
            )
        plain = bool | int | float | str | None
        self._pipe.send({name: each for name, each in jax.config.values.items() if isinstance(each, plain)})

    def call(self, number: int, method: str, *arguments: Any) -> Any:
        with self._lock:
            request, answered = next(self._requests), None
            unused = [self.unused.pop() for _ in range(len(self.unused))]
            try:
                self._pipe.send((request, number, method, arguments, unused))
                # A call that was interrupted has left its answer in the pipe.
                while answered != request:
                    answered, result = self._pipe.recv()
            except (EOFError, ConnectionError):
                raise SpikeloopError(
                    f"The process that runs this world has ended, with status {self._process.wait()}."
                ) from None
        if isinstance(result, SpikeloopError):
            raise result
        return result


@cache
def _server_of(process: int) -> _Server:
    return _Server()


def _serve(pipe: Connection) -> None:
    for name, value in pipe.recv().items():
        if jax.config.values.get(name, value) != value:
            jax.config.update(name, value)
    opened: dict[int, Dynamics] = {}

    def answer(number: int, method: str, arguments: tuple[Any, ...]) -> Any:
        if method == "open":
            opened[number] = Dynamics(*arguments)
            return None
        with user_errors(f"The world's {method}"):
            return getattr(opened[number], method)(*arguments)

    while True:
        request, number, method, arguments, unused = pipe.recv()
        for each in unused:
            opened.pop(each, None)
        try:
            result = answer(number, method, arguments)
        except SpikeloopError as error:
            result = error
        pipe.send((request, result))


if __name__ == "__main__":
    with contextlib.suppress(EOFError, ConnectionError):
        _serve(Connection(int(sys.argv[1])))
