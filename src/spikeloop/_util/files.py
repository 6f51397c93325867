"""Writes that leave the old files or the new ones, and never a part or a mixture."""

import glob
import hashlib
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from spikeloop._util.errors import SpikeloopError

LONGEST_STEM = 40


def require_writable(*paths: Path, overwrite: bool) -> None:
    """Refuse, before any work, files that could not be written. List a set as `drafting_together` gets it."""
    with naming(paths[0]):
        _Staging(paths[0]).recover()
    for path in paths:
        if path.exists() and not path.is_file():
            kind = "a folder" if path.is_dir() else "a device or a pipe"
            raise SpikeloopError(f"{path} is {kind}. Give the name of a file.")
        if path.exists() and not overwrite:
            raise SpikeloopError(
                f"{path} already exists. Choose another name, or replace it with --overwrite."
            )
        folder = next(each for each in path.absolute().parents if os.path.lexists(each))
        if not folder.is_dir():
            raise SpikeloopError(f"{path} cannot be written, because {folder} is not a folder.")
        # Permissions do not tell of a read-only or a virtual file system, so a file is really made.
        with naming(path):
            tempfile.TemporaryFile(dir=folder).close()


def require_page_name(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise SpikeloopError(f"A browser would not open {path} as a page. Give a name that ends in .html.")


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Make an error of the system name `path`. That of a full disk names no file, and others name a draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, f"Cannot write {path}: {error.strerror or error}") from error


def write_atomically(path: Path, content: bytes, *, overwrite: bool) -> None:
    """`path` is left as it was or whole, whenever the process dies."""
    require_writable(path, overwrite=overwrite)
    draft = path.with_name(f"{_hidden_stem(path)}.{uuid.uuid4().hex}.part")
    with naming(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(content)
            _flush(draft)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)


def discard_drafts(path: Path) -> None:
    """Remove what killed processes left while they wrote `path`."""
    for draft in path.parent.glob(f"{glob.escape(_hidden_stem(path))}.*.part"):
        draft.unlink()


def write_together(contents: Mapping[Path, bytes], *, overwrite: bool, obsolete: Sequence[Path] = ()) -> None:
    """Write all of these files or none, as `drafting_together` does."""
    with drafting_together(list(contents), overwrite=overwrite, obsolete=obsolete) as drafts:
        for draft, (path, content) in zip(drafts, contents.items(), strict=True):
            with naming(path):
                draft.write_bytes(content)


@contextmanager
def drafting_together(
    paths: Sequence[Path], *, overwrite: bool, obsolete: Sequence[Path] = ()
) -> Iterator[list[Path]]:
    """Drafts to write, which then replace all of `paths` or none. The `obsolete` files go with the old set.

    The other files must be in the folder of the first, or below it.
    """
    require_writable(*paths, *obsolete, overwrite=overwrite)
    staging = _Staging(paths[0])
    try:
        with naming(paths[0]):
            drafts = [staging.place("new", path) for path in paths]
        yield drafts
        staging.swap(paths, obsolete)
    finally:
        with naming(paths[0]):
            staging.recover()


class _Staging:
    """A hidden folder beside a set of files, from which a swap that did not finish can be undone.

    `new` holds the drafts, `old` the files that they replace, and `added` a mark for each that was moved in.
    """

    def __init__(self, first: Path) -> None:
        self._home = first.parent
        self._folder = self._home / f"{_hidden_stem(first)}.replacing"
        self._unfinished = self._folder / "unfinished"

    def place(self, part: str, path: Path) -> Path:
        staged = self._folder / part / path.relative_to(self._home)
        staged.parent.mkdir(parents=True, exist_ok=True)
        return staged

    def swap(self, paths: Sequence[Path], obsolete: Sequence[Path]) -> None:
        for path in paths:
            with naming(path):
                _flush(self.place("new", path))
                self._unfinished.touch()
        # Every old file goes before a new one comes, so that not even a kill leaves a mixture.
        for path in filter(os.path.lexists, (*paths, *obsolete)):
            with naming(path):
                path.replace(self.place("old", path))
        for path in paths:
            with naming(path):
                self.place("added", path).touch()
                path.parent.mkdir(parents=True, exist_ok=True)
                self.place("new", path).replace(path)
        with naming(paths[0]):
            self._unfinished.unlink()

    def recover(self) -> None:
        """Put the old files back unless the swap finished, and clear the rest away."""
        if self._unfinished.exists():
            for mark, path in self._held("added"):
                path.unlink(missing_ok=True)
                mark.unlink()
            for old, path in self._held("old"):
                # Whatever is there now was put there after the kill, by the user.
                if not os.path.lexists(path):
                    path.parent.mkdir(parents=True, exist_ok=True)
                    old.replace(path)
        shutil.rmtree(self._folder, ignore_errors=True)

    def _held(self, part: str) -> list[tuple[Path, Path]]:
        """Each file of a part, and its place in the set."""
        top = self._folder / part
        return [(each, self._home / each.relative_to(top)) for each in top.rglob("*") if not each.is_dir()]


def _hidden_stem(path: Path) -> str:
    """A name may already be as long as the system allows, so a long one gives way to its digest."""
    short = len(path.name) <= LONGEST_STEM
    return "." + (path.name if short else hashlib.sha256(os.fsencode(path.name)).hexdigest())


def _flush(path: Path) -> None:
    with path.open("ab") as file:
        os.fsync(file.fileno())
