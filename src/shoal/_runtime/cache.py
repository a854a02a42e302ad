"""The disk cache of compiled kernels. It is disposable: a missing or damaged entry is rebuilt."""

import contextlib
import functools
import hashlib
import itertools
import os
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path

MAX_CACHE_BYTES = 256 << 20
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_ENTRY = re.compile(r"[0-9a-f]{40}\.(o|so|cubin)")  # the folder may hold a user's files too
_ROOT = Path(__file__).parents[2]
_IMPORTED_AT = time.time_ns()
_ignored_errors = [OSError]  # of a write


def cache_folder() -> Path:
    """Return the cache's path. Raise `OSError` if the user has no home, as in some containers."""
    if chosen := os.environ.get("SHOAL_CACHE_DIR"):
        return Path(chosen)
    import platformdirs

    try:
        return platformdirs.user_cache_path("shoal")
    except RuntimeError as error:
        raise OSError(f"there is no cache folder ({error}); set SHOAL_CACHE_DIR") from error


@functools.cache
def source_digest(pattern: str, *folders: Path) -> str:
    """Hash the files in `folders` that match `pattern`."""
    return _digest(path for folder in folders for path in sorted(folder.glob(pattern)))


@functools.cache
def import_digest(*modules: str) -> str:
    """Hash the source of these modules and of all the shoal modules that they import, transitively.

    A package stands for the files in its folder. Nothing is imported.
    """
    found, pending = set(modules), list(modules)
    while pending:
        imported = _scanned(pending.pop())[1]
        pending += imported - found
        found |= imported
    return hashlib.sha256("".join(_scanned(x)[0] for x in sorted(found)).encode()).hexdigest()


@functools.cache
def _scanned(module: str) -> tuple[str, set[str]]:
    """Return the hash of a module or a package, and the names of the modules that it imports."""
    path = _ROOT.joinpath(*module.split("."))
    files = sorted(path.glob("*.py")) if path.is_dir() else [path.with_suffix(".py")]
    text = "".join(file.read_text("utf-8") for file in files)
    return _digest(files), set(re.findall(r"from (shoal\.[\w.]+) import", text))


def _digest(paths: Iterable[Path]) -> str:
    """Hash files. If they were upgraded under this process, no other process gets the same hash.

    This one may still compile the old modules that it has imported.
    """
    paths = [*paths]
    texts = [path.read_bytes() for path in paths]
    if any(path.stat().st_ctime_ns > _IMPORTED_AT for path in paths):
        texts.append(b"%d" % _IMPORTED_AT)
    return hashlib.sha256(b"\0".join(texts)).hexdigest()


def cached_binary(
    suffix: str, key: object, build: Callable[[], bytes], substitutes: Iterable[object] = ()
) -> bytes:
    """Return the binary stored under `repr(key)`, or else under the first such of `substitutes`.

    On a miss, call `build` and store its result under `key`.
    """
    for candidate in itertools.chain([key], substitutes):
        with contextlib.suppress(OSError):
            entry = (path := _path(suffix, candidate)).read_bytes()
            checksum, binary = entry[:_CHECKSUM_BYTES], entry[_CHECKSUM_BYTES:]
            if hashlib.sha256(binary).digest() == checksum:
                with contextlib.suppress(OSError):  # the cache may be read-only
                    os.utime(path)
                return binary
    binary = build()
    # The checksum also rejects an entry that another process is still writing.
    with contextlib.suppress(*_ignored_errors):
        (path := _path(suffix, key)).parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        path.touch(mode=0o644)  # whatever the umask, no other user may change the code
        path.write_bytes(hashlib.sha256(binary).digest() + binary)
        with contextlib.suppress(OSError):  # another process may be evicting too
            _evict(path.parent)
    return binary


def require_writes() -> None:
    """Make `cached_binary` raise if it cannot store an entry, in a process that only fills it."""
    _ignored_errors.clear()


def _path(suffix: str, key: object) -> Path:
    return cache_folder() / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:40]}.{suffix}"


def _evict(folder: Path) -> None:
    """Delete the least recently used entries until the rest fit."""
    with os.scandir(folder) as files:
        entries = [file for file in files if _ENTRY.fullmatch(file.name)]
    room = MAX_CACHE_BYTES
    for entry in sorted(entries, key=lambda entry: entry.stat().st_mtime, reverse=True):
        if (room := room - entry.stat().st_size) < 0:
            Path(entry).unlink(missing_ok=True)
