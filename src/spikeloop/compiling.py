"""How the trainer's and the trials' programs are compiled and run."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

import jax
import scipy.linalg  # noqa: F401 (JAX takes its LAPACK from here, and only a loaded one can be limited)
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

# XLA stops at 256-bit vectors unless told. Where the CPU has wider ones, the road search gains a quarter.
jit = partial(jax.jit, compiler_options={"xla_cpu_prefer_vector_width": 512})

jit_once = partial(jax.jit, compiler_options={"xla_backend_optimization_level": 0})
"""For a program that runs once, where compiling is the whole cost."""


@contextmanager
def training_arithmetic() -> Iterator[None]:
    """Float32 whatever the caller has set, and one BLAS thread: idle ones spin on cores that XLA needs."""
    with jax.enable_x64(False), threadpool_limits(1, user_api="blas"):
        yield


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], float64: bool = False
) -> list[Result]:
    """Side by side, since one small program keeps about one core busy. Each thread has its own precision."""

    def run(item: Item) -> Result:
        with jax.enable_x64(float64):
            return function(item)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(run, items))
