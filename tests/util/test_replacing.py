"""Whatever stops a write, the old files or the new ones are left, and the next try works."""

import errno
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from toys import Slider, constant_controller, random_controller

import spikeloop
from spikeloop import SpikeloopError

TESTS = Path(__file__).parents[1]

# Exports into FOLDER/1, FOLDER/2, ..., each time stopped at one more step of its writing, until it finishes.
STOPPED_EXPORTS = """
import errno, itertools, os, shutil, signal, sys
from pathlib import Path
import spikeloop

new, to, folder, fault = sys.argv[1:]
controller, export, steps = spikeloop.load(new), spikeloop.export, itertools.count(1)
export(controller, to, Path(folder, "new", "out"))

def hook(event, arguments):
    if event in ("os.rename", "os.mkdir", "os.remove", "os.rmdir") or event == "open" and arguments[2] & 3:
        if next(steps) == last:
            Path(folder, f"stopped-{last}").mkdir()
            if fault == "kill":
                os.kill(os.getpid(), signal.SIGKILL)
            raise KeyboardInterrupt if fault == "interrupt" else OSError(errno.ENOSPC, "No space left")

for last in itertools.count(1):
    out = shutil.copytree(Path(folder, "old"), Path(folder, str(last))) / "out"
    if not os.fork():
        sys.addaudithook(hook)
        try:
            export(controller, to, out, overwrite=True)
        except BaseException as error:
            Path(folder, f"error-{last}").write_text(str(error))
        os._exit(0)
    os.wait()
    if not Path(folder, f"stopped-{last}").exists():
        break
print(last)
"""


def files_in(folder, hidden=True):
    files = {str(each.relative_to(folder)): each for each in folder.rglob("*") if each.is_file()}
    return {name: each.read_bytes() for name, each in files.items() if hidden or "/." not in f"/{name}"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "earlier"), [("kill", True), ("kill", False), ("full disk", True), ("interrupt", True)]
)
def test_a_c_export_that_stops_at_any_step_leaves_no_mixture_and_blocks_nothing(tmp_path, fault, earlier):
    (tmp_path / "old").mkdir()
    if earlier:
        spikeloop.export(random_controller(0), "c", tmp_path / "old/out")
    spikeloop.save(controller := random_controller(1, sizes=(4, 3, 3, 1)), tmp_path / "controller")
    command = [sys.executable, "-c", STOPPED_EXPORTS, tmp_path / "controller", "c", tmp_path, fault]
    steps = int(subprocess.check_output(command))
    old, new = files_in(tmp_path / "old"), files_in(tmp_path / "new")
    assert steps > 10 and len(new) == 3 and not old.items() & new.items()
    for step in range(1, steps):
        folder, error = tmp_path / str(step), tmp_path / f"error-{step}"
        left = files_in(folder, hidden=False)
        if fault == "kill":
            assert left.items() <= old.items() or left.items() <= new.items()
        else:
            assert left in (old, new)
        if fault == "full disk" and error.exists():
            assert left == old
            assert re.search(rf"Cannot write {folder}/out/\w+\.[ch]: No space left$", error.read_text())
        try:
            spikeloop.export(controller, "c", folder / "out")
        except SpikeloopError as refusal:
            assert "already exists" in str(refusal) and files_in(folder) in (old or new, new)
        else:
            assert not earlier and files_in(folder) == new


def fail_on(monkeypatch, function, call):
    """The disk is full at one call of a function of `os`."""
    real, calls = getattr(os, function), iter(range(1, 10**6))

    def failing(*arguments, **options):
        if next(calls) == call:
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(*arguments, **options)

    monkeypatch.setattr(os, function, failing)


@pytest.mark.parametrize(
    ("to", "function", "call"),
    [("c", "fsync", 2), ("c", "replace", 2), ("c", "replace", 6), ("nir", "fsync", 1), ("nir", "replace", 1)],
)
def test_a_failed_export_names_its_file_and_keeps_the_old_one(tmp_path, monkeypatch, to, function, call):
    spikeloop.export(random_controller(0, resets=("zero", "zero")), to, tmp_path / "out")
    before = files_in(tmp_path)
    fail_on(monkeypatch, function, call)
    with pytest.raises(OSError, match=rf"Cannot write {tmp_path}/out(/\w+\.c)?: No space"):
        spikeloop.export(random_controller(1, resets=("zero", "zero")), to, tmp_path / "out", overwrite=True)
    assert files_in(tmp_path) == before


@pytest.mark.slow
def test_a_failed_report_keeps_the_old_page_with_its_numbers_and_figures(tmp_path, monkeypatch):
    def report(readout):
        controller = constant_controller(Slider(), [readout])
        spikeloop.report(controller, tmp_path / "page.html", world=Slider(), episodes=2, overwrite=True)

    report(0.0)
    before = files_in(tmp_path)
    fail_on(monkeypatch, "replace", 2 * len(before))
    with pytest.raises(OSError, match=r"Cannot write .*page-figures/.*\.svg"):
        report(1.0)
    assert files_in(tmp_path) == before


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("report drone --out file/page.html", "file is not a folder"),
        ("export drone --to c-fixed --out file/c", "file is not a folder"),
        ("report drone --out pipe.html --overwrite", "pipe.html is a device or a pipe"),
        ("train drone --out file/run", "Cannot write file/run"),
        ("sweep drone --seeds 1 --out file/runs", "Cannot write file/runs"),
        (f"report drone --out {'x' * 300}.html", "too long.*x.html"),
    ],
    ids=["report", "c", "pipe", "train", "sweep", "long name"],
)
def test_a_place_that_cannot_be_written_is_named_before_the_work(command, tmp_path, line, cause):
    (tmp_path / "file").write_text("mine")
    os.mkfifo(tmp_path / "pipe.html")
    status, _, err = command(line)
    assert status == 2 and re.search(cause, err) and len(err.splitlines()) <= 2
    assert files_in(tmp_path) == {"file": b"mine"} and (tmp_path / "pipe.html").is_fifo()


def test_the_longest_name_can_be_written(tmp_path):
    spikeloop.save(random_controller(0), tmp_path / ("é" * 127))
    assert list(files_in(tmp_path)) == ["é" * 127]


@pytest.mark.slow
def test_cut_entries_of_the_compile_cache_are_made_again(tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_")}
    environment |= {
        "JAX_COMPILATION_CACHE_DIR": str(tmp_path),
        "JAX_COMPILATION_CACHE_MAX_SIZE": str(2**30),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
    }
    script = (
        "import spikeloop, toys; world = toys.Slider(); "
        "print(spikeloop.evaluate(toys.constant_controller(world, [1]), world=world, episodes=2))"
    )

    def evaluate():
        command = [sys.executable, "-c", script]
        return subprocess.run(command, cwd=TESTS, env=environment, capture_output=True, check=True)

    first = evaluate()
    cut, emptied = sorted(tmp_path.glob("*-cache"), key=os.path.getsize)[-2:]
    sizes = {each: each.stat().st_size for each in (cut, emptied)}
    os.truncate(cut, sizes[cut] // 2)
    os.truncate(emptied, 0)
    Path(str(emptied).removesuffix("cache") + "atime").unlink()
    second = evaluate()
    assert (second.stdout, second.stderr) == (first.stdout, b"")
    assert all(each.stat().st_size > 0.9 * size for each, size in sizes.items())
