"""Finds fixed indices that are out of range, for which JAX gives the nearest element and no error."""

from jax.extend.core import ClosedJaxpr, Literal

from spikeloop.blame import place_of
from spikeloop.errors import SpikeloopError


def refuse_stray_indices(culprit: str, program: ClosedJaxpr) -> None:
    # JAX wraps such an index with a select_n, in case it is negative, and then takes a dynamic_slice.
    fixed = {}
    for equation in program.jaxpr.eqns:
        if equation.primitive.name == "select_n" and isinstance(index := equation.invars[1], Literal):
            fixed[equation.outvars[0]] = index.val
        elif equation.primitive.name == "dynamic_slice":
            array, *starts = equation.invars
            for start, size in zip(starts, getattr(array.aval, "shape", ()), strict=False):
                if not isinstance(start, Literal) and start in fixed and not -size <= fixed[start] < size:
                    trace = equation.source_info.traceback
                    raise SpikeloopError(
                        f"{culprit} fails{place_of(trace and trace.as_python_traceback())}: the index "
                        f"{int(fixed[start])} is outside an array of size {size}. Indices count from 0."
                    )
