"""A digest of each part of a world that decides a result."""

import json
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Self

import jax
import jax.numpy as jnp

import spikeloop
from spikeloop._util.streams import KEY_SHAPE
from spikeloop._util.types import PyTree
from spikeloop._util.user_errors import user_errors
from spikeloop.core.identity.code import CodeDigest
from spikeloop.core.identity.program import digest_of, program_digest
from spikeloop.core.identity.scores import probe_score
from spikeloop.core.simulated_world import SimulatedWorld
from spikeloop.core.world import World


@dataclass(frozen=True)
class WorldIdentity:
    """Comments, the names of variables and the places of files do not count."""

    toolchain: str
    """The versions that decide how code is compiled and traced."""
    exact: dict[str, str]
    """By part: of its bytecode, the values that this reads, and the arithmetic that JAX traces from it."""
    portable: dict[str, str]
    """By part: of its numbers, operators, names and data alone, which every toolchain gives alike."""

    @classmethod
    def of(cls, world: World, *, probe_scores: bool = False) -> Self:
        """The world must have passed `check_contract`. With `probe_scores`, each trial's score is called."""
        with jax.enable_x64(False), user_errors(type(world).__name__):
            programs, measured = _programs(world)
        parts = {f"parameter {name}": value for name, value in world.parameters().items()}
        parts |= {name: getattr(world, name) for name in _MEMBERS} | {"trials": world.trials()}
        parts |= world.definition() if isinstance(world, SimulatedWorld) else {}
        exact, portable = {}, {}
        for name, part in parts.items():
            digest = CodeDigest(part, owner=world)
            exact[name], portable[name] = digest.exact(programs.get(name)), digest.portable()
        if probe_scores:
            pairs = zip(world.trials(), measured, strict=True)
            exact[_SCORES] = portable[_SCORES] = digest_of(
                [probe_score(trial, world.dt, each) for trial, each in pairs]
            )
        python = ".".join(map(str, sys.version_info[:2]))
        return cls(
            f"spikeloop {spikeloop.__version__}, JAX {jax.__version__}, Python {python}", exact, portable
        )

    @classmethod
    def from_text(cls, text: str) -> Self:
        return cls(**json.loads(text))

    def as_text(self) -> str:
        return json.dumps(asdict(self), separators=(",", ":"))

    def change_since(self, earlier: Self) -> str | None:
        """The first part that differs, or None if this is the same world."""
        comparable = self.toolchain == earlier.toolchain
        ours, theirs = (each.exact if comparable else each.portable for each in (self, earlier))
        # A later release may give a built-in world a parameter that an earlier one lacked.
        shared = [name for name in ours if name in theirs]
        names = [name for name in ours | theirs if name in shared or (comparable and name != _SCORES)]
        return next((name for name in names if ours.get(name) != theirs.get(name)), None)


_SCORES = "trials' scores"
_MEMBERS = (
    "name",
    "dt",
    "readings",
    "actions",
    "reset",
    "disturb",
    "observe",
    "step",
    "cost",
    "lost",
    "mirror",
)


def _programs(world: World) -> tuple[dict[str, list[str]], list[PyTree]]:
    """Each part's digests, and the shapes that each trial measures.

    Tracing sees what a function takes from anywhere: a library, a file or the environment.
    """
    measured = []
    digests: dict[str, list[str]] = {}

    def trace(part: str, function: Callable[..., PyTree], *arguments: PyTree) -> PyTree:
        def call(*given: PyTree) -> PyTree:
            result = function(*given)
            return dict(result) if part in ("observe", "cost") else result

        program, shapes = jax.make_jaxpr(call, return_shape=True)(*arguments)
        digests.setdefault(part, []).append(program_digest(program))
        return shapes

    action = jax.ShapeDtypeStruct((len(world.actions),), jnp.float32)
    state = trace("reset", world.reset, KEY_SHAPE)
    trace("observe", world.observe, state)
    trace("step", world.step, state, action, trace("disturb", world.disturb, KEY_SHAPE))
    trace("cost", world.cost, state, action)
    trace("lost", world.lost, state)
    for trial in world.trials():
        start = trace("trials", trial.start, KEY_SHAPE) if trial.start else state
        measured.append(trace("trials", lambda *given, each=trial: dict(each.measure(*given)), start, action))
        if trial.finished:
            trace("trials", trial.finished, start)
    return digests, measured
