"""The data files that code may read when it is called, found by the names and the texts in it."""

import hashlib
import os
import re
from collections.abc import Set
from pathlib import Path

READS = re.compile(r"(load|read)(s|txt|mat|lines?|er|_\w+)?|fromfile|genfromtxt|memmap|imread|DictReader")
WRITES = {"write", "writelines", "writer", "DictWriter", "dump", "print"}
ENDING = re.compile(r"[\w-]*\.[a-zA-Z]\w*")
"""What follows the last field of a text such as f"{name}_limits.csv"."""
DEEPEST_FOLDER = 3


def is_place(text: str) -> bool:
    """Whether it is a whole path, which changes when files move. A unit such as /s is none."""
    return os.path.isabs(text) and (len(Path(text).parts) > 2 or os.path.exists(text))  # noqa: PTH110, PTH117


def data_digests(names: Set[str], texts: Set[str], folders: Set[Path]) -> list[str]:
    """Of the files that `texts` spell out. Code that only writes, as to a log, has none."""
    if not (any(map(READS.fullmatch, names)) or ("open" in names and not names & WRITES)):
        return []
    files = _spelled_out(texts, folders) or _spelled_out(texts, {each.parent for each in folders})
    return sorted(set(map(_digest, files)))


def _spelled_out(texts: Set[str], folders: Set[Path]) -> list[Path]:
    endings = set(filter(ENDING.fullmatch, texts))
    names = {*texts, *(start + ending for start in texts - endings for ending in endings)}
    # What follows a folder in f"{folder}/limits.csv" begins with a slash.
    names |= {each[1:] for each in names if each.startswith("/")}
    # The tests of os.path take any text, where those of a Path may raise.
    for _ in range(DEEPEST_FOLDER):
        folders = {*folders, *filter(os.path.isdir, (folder / name for folder in folders for name in names))}
    paths = (folder / name for folder in folders for name in names if not name.lower().endswith(".py"))
    return list(filter(os.path.isfile, paths))


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
