"""Writes a first world for a user to change."""

import json
import os
import warnings
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING

from spikeloop._util.errors import SpikeloopError
from spikeloop._util.files import require_writable, write_atomically
from spikeloop.controller.signals import with_unit

if TYPE_CHECKING:
    from spikeloop.worlds.mujoco.model import ModelFile

TEMPLATE = Path(__file__).with_name("starter.py.txt")
MUJOCO_TEMPLATE = Path(__file__).parent / "mujoco" / TEMPLATE.name
USUAL_DT = 0.01


def new(
    path: str | PathLike[str], *, model: str | PathLike[str] | None = None, overwrite: bool = False
) -> None:
    """Write a small world that trains as it stands.

    Args:
        path: The Python file to write, after which the world is named.
        model: A MuJoCo model file to make the world of. By default it is a mass on a spring.
        overwrite: Replace the file if it exists.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() != ".py":
        raise SpikeloopError(f"A world is a Python file, so its name must end in .py, and {path} does not.")
    require_writable(path, overwrite=overwrite)
    if model is None:
        text = Template(TEMPLATE.read_text(encoding="utf-8")).substitute(name=_quoted(path.stem))
    else:
        text = _mujoco_world(path, Path(model).expanduser())
    write_atomically(path, text.encode(errors="replace"), overwrite=overwrite)


def _mujoco_world(path: Path, model: Path) -> str:
    import jinja2

    from spikeloop.worlds.mujoco.world import load_model

    file = load_model(model)
    if problems := file.actuator_problems():
        raise SpikeloopError(problems if file.readings else f"{problems}\n{file.no_sensors()}")
    if not file.readings:
        warnings.warn(f"{file.no_sensors()} Until then, {path.name} reads qpos and qvel.", stacklevel=3)
    source, timestep = MUJOCO_TEMPLATE.read_text(encoding="utf-8"), file.compiled.opt.timestep
    return jinja2.Template(source, trim_blocks=True, keep_trailing_newline=True).render(
        name=_quoted(path.stem),
        model=_quoted(_way_to(model, path.parent.resolve()).as_posix()),
        dt=f"{max(1, round(USUAL_DT / timestep)) * timestep:.9g}",
        sensors=file.readings,
        floating=any(each.kind == "free" and not each.qpos.start for each in file.joints.values()),
        listing=_listing(file),
        nq=file.compiled.nq,
        nv=file.compiled.nv,
    )


def _listing(file: "ModelFile") -> Iterator[str]:
    if file.readings:
        yield "The readings are the model's sensors:"
        for reading in file.readings:
            values = f", {reading.count} values" if reading.count > 1 else ""
            yield f"    {with_unit(_quoted(reading.name), reading.unit)}{values}"
        yield ""
    yield "The actions are the model's actuators:"
    for place, action in enumerate(file.actions):
        name = with_unit(_quoted(action.name), action.unit)
        yield f"    action[{place}]: {name}, from {action.low:g} to {action.high:g}"
    yield ""
    yield "The joints have these places in the state:"
    for name, joint in file.joints.items():
        yield f"    qpos[{_index(joint.qpos)}], qvel[{_index(joint.qvel)}]: {_quoted(name)}, {joint.kind}"
        if joint.kind == "free":
            yield "        qpos has x, y and z, and then a quaternion (w, x, y, z). qvel has the"
            yield "        velocity along the world's axes, and then the spin about the body's."


def _index(places: slice) -> str:
    return f"{places.start}:{places.stop}" if places.stop - places.start > 1 else str(places.start)


def _way_to(model: Path, folder: Path) -> Path:
    """Relative if the two are near each other, so that they can move together."""
    model = model.parent.resolve() / model.name
    near = any(model.is_relative_to(each) for each in (folder, folder.parent) if each != each.parent)
    return Path(os.path.relpath(model, folder)) if near else model


def _quoted(text: str) -> str:
    """A JSON string is a Python one too, on one line, so it stays text whatever is in it."""
    return json.dumps(text, ensure_ascii=False)
