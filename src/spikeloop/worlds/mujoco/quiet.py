"""Keeps MuJoCo's warnings to ourselves. Worker processes import this, so it must not import JAX."""

import threading

import mujoco


class _Quiet:
    """MuJoCo would write its warnings to standard output and to a file in the user's folder.

    The setting is the whole process's, so it is put back when the last of our threads leaves MuJoCo.
    """

    def __init__(self) -> None:
        self._lock, self._inside = threading.Lock(), 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._inside:
                self._usual, silent = mujoco.MjLogConfig.get(), mujoco.MjLogConfig.get()
                silent.logto_console = silent.logto_file = False
                silent.set()
            self._inside += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._inside -= 1
            if not self._inside:
                self._usual.set()


quietly = _Quiet()
