"""JAX's cache of compiled programs: where it is kept, and mending what a killed process left in it."""

import contextlib
import importlib
import os
import threading
import zlib
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import filelock
import jax
import platformdirs
from jax.experimental.compilation_cache import compilation_cache

CACHE_BYTES = 2**28
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
LOCK_SECONDS = 10


class _ProgramCacheScope:
    """JAX's settings are the whole process's, so the first call in sets them and the last restores them."""

    def __init__(self) -> None:
        self._lock, self._users = threading.Lock(), 0
        self._before: dict[str, object] = {}

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._before = _exchange(_own_settings())
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    _exchange(self._before)


cached_programs = _ProgramCacheScope()
"""Within `with cached_programs():`, compiled programs are kept in the user's cache folder."""


def _own_settings() -> dict[str, object]:
    """There are none if JAX has a folder or is told to keep nothing, or if the home cannot be written."""
    with contextlib.suppress(OSError):
        if given := jax.config.values["jax_compilation_cache_dir"]:
            _mend_once(Path(given))
        elif jax.config.values["jax_enable_compilation_cache"]:
            folder = platformdirs.user_cache_path("spikeloop", ensure_exists=True) / "programs"
            folder.mkdir(mode=0o700, exist_ok=True)
            if os.access(folder, os.W_OK):
                _mend_once(folder)
                return {
                    "jax_compilation_cache_dir": str(folder),
                    "jax_compilation_cache_max_size": CACHE_BYTES,
                    "jax_persistent_cache_min_compile_time_secs": 0.1,
                }
    return {}


def _exchange(settings: dict[str, object]) -> dict[str, object]:
    """Make these settings, and return those that they replace."""
    before = {name: jax.config.values[name] for name in settings}
    for name, value in settings.items():
        jax.config.update(name, value)
    if settings:
        compilation_cache.reset_cache()
    return before


@cache
def _mend_once(folder: Path) -> None:
    if folder.is_dir():
        with contextlib.suppress(OSError):
            _mend(folder)


def _mend(folder: Path) -> None:
    """JAX writes an entry in place and never replaces it, so one that was cut short would stay for good."""
    record = folder / ".verified"
    with filelock.FileLock(folder / ".lockfile", timeout=LOCK_SECONDS):
        before = set(record.read_text(errors="replace").splitlines() if record.exists() else ())
        verified = set()
        # The folder may be the user's own, so only names that end in JAX's key are touched.
        for entry in folder.glob(f"*-{'[0-9a-f]' * 64}-cache"):
            last_used, status = entry.with_name(entry.name.removesuffix("cache") + "atime"), entry.stat()
            line = f"{entry.name} {status.st_size} {status.st_mtime_ns}"
            if line in before or _is_whole(entry.read_bytes()):
                verified.add(line)
                # JAX 0.10 stores nothing more while any entry lacks this file.
                if not last_used.exists():
                    last_used.touch()
            else:
                entry.unlink()
                last_used.unlink(missing_ok=True)
        if verified != before:
            record.write_text("\n".join(verified))


def _is_whole(entry: bytes) -> bool:
    # JAX uses the first of these that is installed.
    for codec in ("compression.zstd", "zstandard") if entry.startswith(ZSTD_MAGIC) else ():
        with contextlib.suppress(ImportError):
            zstd = importlib.import_module(codec)
            with contextlib.suppress(zstd.ZstdError):
                return bool(zstd.decompress(entry))
            return False
    with contextlib.suppress(zlib.error):
        return bool(zlib.decompress(entry))
    return entry.startswith(ZSTD_MAGIC)
