"""The manual's Python runs, page by page, and its tables name what the code has."""

import dataclasses
import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import make_reference
import pytest

import spikeloop
from spikeloop.cli.flags import RecipeFlags

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SLOW_PAGES = (
    "tutorial.md",
    "networks.md",
    "world-interface.md",
    "imperfections.md",
    "scale.md",
    "events.md",
    "tracks.md",
    "fitting.md",
)


def python_of(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.S | re.M))


def marks_of(page):
    slow, long = page.name in SLOW_PAGES, page.name == "tutorial.md"
    return [pytest.mark.slow] * slow + [pytest.mark.long_run] * long


@pytest.mark.filterwarnings("error:This run did not learn", "error:The model did not fit")
@pytest.mark.parametrize(
    "page",
    [pytest.param(page, id=page.name, marks=marks_of(page)) for page in PAGES if python_of(page)],
)
def test_the_code_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(python_of(page), page.name, "exec"), {"__name__": "__main__"})


def test_every_recipe_field_is_described():
    page = "".join(
        (ROOT / "docs" / name).read_text(encoding="utf-8")
        for name in ("training.md", "networks.md", "imperfections.md")
    )
    flags = [f"`--{field.name.replace('_', '-')}" for field in dataclasses.fields(RecipeFlags)]
    assert [flag for flag in flags if flag not in page] == []


def test_the_reference_is_that_of_the_docstrings():
    written = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    assert written == make_reference.reference(), "Run: uv run python docs/make_reference.py"


def test_every_public_name_is_in_the_reference_with_its_arguments():
    names = " ".join(make_reference.SECTIONS.values()).split()
    assert set(spikeloop.__all__) <= set(names)
    things = {name: resolve_name(f"spikeloop.{name}") for name in names}
    for name in [name for name in names if inspect.isclass(things[name])]:
        things |= {f"{name}.{key}": each for key, each in make_reference.members(things[name]).items()}
    assert [name for name, thing in things.items() if not inspect.getdoc(thing)] == []
    undescribed = {
        name: missing
        for name, thing in things.items()
        if not isinstance(thing, property)
        and (
            missing := make_reference.arguments(thing).keys()
            - make_reference.described_arguments(thing).keys()
        )
    }
    assert undescribed == {}
