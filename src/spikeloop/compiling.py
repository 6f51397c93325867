"""How the trainer's and the trials' programs are compiled and run."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import jax
import scipy.linalg  # noqa: F401 (JAX takes its LAPACK from here, and only a loaded one can be limited)
from threadpoolctl import threadpool_limits

# XLA stops at 256-bit vectors unless told. Where the CPU has wider ones, the road search gains a quarter.
jit = partial(jax.jit, compiler_options={"xla_cpu_prefer_vector_width": 512})


@contextmanager
def training_arithmetic() -> Iterator[None]:
    """Float32 whatever the caller has set, and one BLAS thread: idle ones spin on cores that XLA needs."""
    with jax.enable_x64(False), threadpool_limits(1, user_api="blas"):
        yield
