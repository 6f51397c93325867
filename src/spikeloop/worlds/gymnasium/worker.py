"""A process that steps some of a pool's instances.

It is a fresh interpreter: a fork would copy JAX's runtime without its threads, and `multiprocessing` would
run the user's script again.
"""

import contextlib
import os
import pickle
import socket
import subprocess
import sys
import threading
import warnings
from typing import Any

from spikeloop.worlds.gymnasium.instances import Instances

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
CLOSING_SECONDS = 1


class Channel:
    """Pickled messages on a socket."""

    def __init__(self, end: socket.socket) -> None:
        self._end, self._incoming = end, end.makefile("rb")

    def send(self, message: object) -> None:
        # The command lets SIGPIPE end the process, which a worker that has died must not cause.
        self._end.sendall(pickle.dumps(message, pickle.HIGHEST_PROTOCOL), getattr(socket, "MSG_NOSIGNAL", 0))

    def receive(self) -> Any:
        return pickle.load(self._incoming)

    def close(self) -> None:
        self._incoming.close()
        self._end.close()


class Worker:
    """Answers as `Instances` does, once it has said that it is ready."""

    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(theirs.fileno())],
                stdin=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                env={**os.environ, **ONE_THREAD, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                # Ctrl-C is for the caller to handle.
                process_group=0,
            )
        self._channel = Channel(ours)

    def send(self, message: object) -> None:
        """If the worker has died, `receive` tells."""
        with contextlib.suppress(OSError):
            self._channel.send(message)

    def receive(self) -> Any:
        """None if the worker has died."""
        try:
            return self._channel.receive()
        except (EOFError, OSError, pickle.UnpicklingError):
            return None

    def close(self) -> int:
        """Gives the exit status."""
        self._channel.close()
        with self._process as process:
            try:
                return process.wait(CLOSING_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
                return process.wait()


def _end_with_parent() -> None:
    """The input closes however the parent ends, and this sees it even if a step never returns."""
    os.read(0, 1)
    os._exit(0)


def _serve(channel: Channel) -> None:
    try:
        instances = Instances(pickle.loads(channel.receive()))
    except Exception:
        # The pool then keeps every instance in its own process.
        return
    with contextlib.closing(instances), contextlib.suppress(EOFError, ConnectionError):
        channel.send(True)
        while True:
            channel.send(instances.answer(channel.receive()))


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    # The parent has shown each warning once already.
    warnings.simplefilter("ignore")
    _serve(Channel(socket.socket(fileno=int(sys.argv[1]))))
