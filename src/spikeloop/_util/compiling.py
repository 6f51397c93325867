"""How the trainer's and the trials' programs are compiled, kept and run."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import psutil
import scipy.linalg  # noqa: F401 (JAX takes its LAPACK from here, and only a loaded one can be limited)
from threadpoolctl import threadpool_limits

from spikeloop._util.compile_cache import cached_programs
from spikeloop._util.streams import with_key_data, with_keys

Item = TypeVar("Item")
Result = TypeVar("Result")


def jit(function: Callable[..., Any], effort: int = 2, **options: Any) -> Any:
    """`jax.jit`, tuned, whose results NumPy can hold even if a world keeps random keys in its state.

    `effort` is LLVM's: at 3 it compiles for longer, and runs no faster.
    """

    def program(*arguments: Any) -> Any:
        # A GPU would multiply in TF32, whose rounding changes which neurons fire.
        with jax.default_matmul_precision("highest"):
            return with_key_data(function(*with_keys(arguments)))

    # JAX names a program after its function, which a partial hides.
    program.__name__ = getattr(getattr(function, "func", function), "__name__", "program")
    if jax.default_backend() == "cpu":
        # XLA stops at 256-bit vectors unless told. With wider ones, the road search gains a quarter.
        tuning = {"xla_cpu_prefer_vector_width": 512, "xla_backend_optimization_level": effort}
        return jax.jit(program, compiler_options=tuning, **options)
    return jax.jit(program, **options)


def jit_once(function: Callable[..., Any], **options: Any) -> Any:
    """For a program that runs once, where compiling is the whole cost."""
    return jit(function, effort=0, **options)


def cores() -> int:
    """Those that this process may use."""
    process = psutil.Process()
    return len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else os.cpu_count() or 1


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    """Ctrl-C may arrive while a program has called Python back. JAX then raises an error of its own."""
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        if "CpuCallback error" in str(error) and "KeyboardInterrupt" in str(error):
            raise KeyboardInterrupt from None
        raise


@contextlib.contextmanager
def training_context() -> Iterator[None]:
    """Float32 whatever the caller has set, and one BLAS thread: idle ones spin on cores that XLA needs."""
    with cached_programs(), jax.enable_x64(False), threadpool_limits(1, user_api="blas"), interruptible():
        yield


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], float64: bool = False
) -> list[Result]:
    """Side by side, since one small program keeps about one core busy."""
    with ThreadPoolExecutor(cores()) as pool:
        return list(pool.map(_for_a_thread(function, float64), items))


def in_background(function: Callable[[], Result]) -> Future[Result]:
    pool = ThreadPoolExecutor(1)
    try:
        return pool.submit(_for_a_thread(function, float64=False))
    finally:
        pool.shutdown(wait=False)


def _for_a_thread(function: Callable[..., Result], float64: bool) -> Callable[..., Result]:
    """Each thread has its own precision and default device."""
    device = jax.config.jax_default_device  # type: ignore[attr-defined, unused-ignore]

    def run(*arguments: Any) -> Result:
        with jax.enable_x64(float64), jax.default_device(device), interruptible():
            return function(*arguments)

    return run
