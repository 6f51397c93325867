"""What a function's instructions do, apart from its layout and from the names of its variables."""

import dis
from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise
from types import CodeType
from typing import Any, Literal

Kind = Literal["global", "attribute", "import", "captured", "constant", "operator", "detail"]
"""A detail may differ from one Python to the next."""

# The last two come in the alphabetical order of the variables.
IGNORED = "NOP", "EXTENDED_ARG", "MAKE_CELL", "LOAD_CLOSURE"


def facts_of(
    *scopes: CodeType, numbers: dict[tuple[int, str], int] | None = None
) -> Iterator[tuple[Kind, Any]]:
    """Of the first scope, which is nested in the others. Each variable gets a number for its name."""
    code, numbers = scopes[0], {} if numbers is None else numbers
    for name in code.co_varnames[: code.co_argcount]:
        numbers.setdefault((id(code), name), len(numbers))
    instructions = [each for each in dis.get_instructions(code) if each.opname not in IGNORED]
    offsets = [each.offset for each in instructions]
    counters = {each.argval for each in instructions if each.opname == "STORE_GLOBAL"}
    for place, (each, following) in enumerate(pairwise([*instructions, instructions[-1]])):
        yield "detail", each.opname
        # A counter, or a list that is appended to, changes whenever the code runs.
        if (following.opcode in dis.hasname and following.argval == "append") or (
            each.opname.endswith("_GLOBAL") and each.argval in counters
        ):
            continue
        if isinstance(each.argval, CodeType):
            yield from facts_of(each.argval, *scopes, numbers=numbers)
        elif each.opname == "IMPORT_NAME":
            level = instructions[place - 2].argval
            yield "import", ("." * level + each.argval, instructions[place - 1].argval)
        elif each.opcode in dis.hasname:
            yield "global" if each.opname in ("LOAD_GLOBAL", "LOAD_NAME") else "attribute", each.argval
        elif each.opcode in dis.hasconst and each.arg is not None:
            yield from _constants(code.co_consts[each.arg])
        elif each.opcode in dis.hasjrel:
            yield "detail", bisect_left(offsets, each.argval)
        elif each.opcode in dis.haslocal or each.opcode in dis.hasfree:
            for name in each.argval if isinstance(each.argval, tuple) else [each.argval]:
                home = next((scope for scope in scopes if name not in scope.co_freevars), None)
                yield "detail", numbers.setdefault((id(home), name), len(numbers))
                if home is None:
                    yield "captured", name
        elif each.opname == "LOAD_SMALL_INT":
            yield "constant", each.arg
        elif each.opname in ("UNARY_NEGATIVE", "UNARY_INVERT"):
            yield "operator", each.opname
        elif each.opname == "COMPARE_OP":
            yield "operator", each.argval
        elif each.opname == "BINARY_OP" and each.argrepr != "[]":
            yield "operator", each.argrepr
        else:
            yield "detail", each.arg


def _constants(constant: object) -> Iterator[tuple[Kind, Any]]:
    """One by one, since each Python packs them in its own way."""
    if isinstance(constant, frozenset):
        constant = tuple(sorted(constant, key=str))
    elif isinstance(constant, slice):
        constant = constant.start, constant.stop, constant.step
    if isinstance(constant, tuple):
        yield "detail", len(constant)
        for each in constant:
            yield from _constants(each)
    else:
        yield "constant", constant
