"""The names of a run's files, and making room for them.

With `run.log`, the first process to compile takes that name, and the others write `run.pid42.log` or
`run.rank1-pid42.log`. In a folder, files are named as torch names them.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import itertools
import json
import os
import re
import tempfile
import time
from collections.abc import Iterator

from pt2tui_tracer.settings import Settings

_FOLDER_PREFIX = "dedicated_log_torch_trace_"
_LOCK_SECONDS = 2.0
_HEADER_BYTES = 1 << 22


def prepare(settings: Settings) -> str | None:
    """Checks that the log can be written, and moves an earlier run's files aside. Returns their new path.

    Raises OSError, before anything has changed.
    """
    if settings.is_folder:
        os.makedirs(settings.path, mode=0o700, exist_ok=True)
    elif os.path.exists(settings.path) and not os.path.isfile(settings.path):
        raise OSError(errno.EINVAL, "Not a regular file", settings.path)
    try:
        with tempfile.TemporaryFile(dir=settings.folder, buffering=0) as probe:
            probe.write(b"\n")
        if settings.is_folder:
            return None
        with contextlib.suppress(FileNotFoundError):
            os.lstat(settings.path)  # fails for a name that is too long
        with turn_in(settings.folder):
            return _set_aside([path for path in _family(settings.path) if _run_id(path) != settings.run_id], settings)
    except OSError as error:
        raise OSError(error.errno, error.strerror, settings.path) from error


def create(settings: Settings, rank: int | None) -> tuple[int, str]:
    """A new private file for this process: its descriptor and its path."""
    if settings.is_folder:
        prefix = _FOLDER_PREFIX if rank is None else f"{_FOLDER_PREFIX}rank_{rank}_"
        return tempfile.mkstemp(".log", prefix, settings.path)
    stem, suffix = os.path.splitext(settings.path)
    tag = f"pid{os.getpid()}" if rank is None else f"rank{rank}-pid{os.getpid()}"
    # Pids repeat across hosts and containers.
    paths = itertools.chain([settings.path], (f"{stem}.{name}{suffix}" for name in _numbered(tag)))
    while True:
        path = next(paths)
        with contextlib.suppress(FileExistsError):
            return os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), path


def written_by(settings: Settings) -> list[str]:
    """The files that this run has written so far."""
    if settings.is_folder:
        names = sorted(name for name in os.listdir(settings.path) if name.startswith(_FOLDER_PREFIX))
        paths = [os.path.join(settings.path, name) for name in names]
    else:
        paths = _family(settings.path)
    return [path for path in paths if _run_id(path) == settings.run_id]


@contextlib.contextmanager
def turn_in(folder: str) -> Iterator[None]:
    """Keeps one rank from moving aside the file that another has just made. It never waits long."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        deadline = time.monotonic() + _LOCK_SECONDS
        while time.monotonic() < deadline:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                time.sleep(0.005)
                continue
            except OSError:
                break  # a file system without locks: the race is narrow, and loses no file
            break
        yield
    finally:
        os.close(descriptor)


def _family(path: str) -> list[str]:
    """The file and its siblings, as far as they exist."""
    folder, name = os.path.split(path)
    stem, suffix = map(re.escape, os.path.splitext(name))
    member = re.compile(rf"{stem}(\.(rank\d+-)?pid\d+(-\d+)?)?{suffix}")
    return [os.path.join(folder, entry) for entry in sorted(os.listdir(folder)) if member.fullmatch(entry)]


def _set_aside(earlier: list[str], settings: Settings) -> str | None:
    """Puts the time of their last write into the names, so that they still open together."""
    if not earlier:
        return None
    stem, suffix = os.path.splitext(settings.path)
    written = time.localtime(max(os.lstat(path).st_mtime for path in earlier))
    stems = (f"{stem}.{name}" for name in _numbered(time.strftime("%Y%m%d-%H%M%S", written)))
    new_stem = next(candidate for candidate in stems if not _family(candidate + suffix))
    for path in earlier:
        with contextlib.suppress(FileNotFoundError):  # a launcher on another node was quicker
            os.rename(path, new_stem + path[len(stem) :])
    return new_stem + suffix


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}-{number}" for number in itertools.count(2))


def _run_id(path: str) -> object:
    """From the payload of the first record; None for a file that is not ours."""
    if not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as log:
            log.readline(_HEADER_BYTES)
            return json.loads(log.readline(_HEADER_BYTES))["run_id"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None
