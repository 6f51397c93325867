"""The command, which needs no browser."""

import subprocess
import sys
from pathlib import Path

import pytest
from toys import one_neuron

import spikeloop


def test_with_no_file_named_a_browser_is_given_the_same_page(command, monkeypatch, tmp_path):
    opened = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("webbrowser.open", opened.append)
    assert command("play --out site/page.html")[0] == 0 and not opened
    status, out, err = command("play")
    (cached,) = (tmp_path / "cache").rglob("*.html")
    assert (status, out, opened) == (0, "", [cached.as_uri()]) and str(cached) in err
    assert cached.read_bytes() == Path("site/page.html").read_bytes() and cached.stat().st_size <= 1e6


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("--out mine.html", "already exists"),
        ("mine --out mine --overwrite", "ends in .html"),
        ("mine --out new.html", "--world FILE.py"),
        ("drone --world racer --out new.html", "differ in their readings"),
        ("--world drone --out new.html", "Name the controller"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(command, line, cause):
    Path("mine.html").write_text("mine")
    spikeloop.save(one_neuron(), "mine")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, _, err = command(f"play {line}")
    assert status == 2 and cause in err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_live_page_needs_no_jax(tmp_path):
    code = "import sys, spikeloop; spikeloop.play(out='page.html'); assert 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
