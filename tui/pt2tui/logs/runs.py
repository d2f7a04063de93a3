"""Which files make one run of a job: a log with its siblings, or the files of a folder that belong together."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from pt2tui.errors import InputError
from pt2tui.logs import envelopes, forms
from pt2tui.logs.clock import Clock
from pt2tui.logs.storage import open_for_reading

_PEEK = 1 << 16
# Launchers on different nodes start at about the same time, and each rank is in a run only once.
_SAME_LAUNCH_SECONDS = 600.0
_RUN_ID = re.compile(rb'"run_id": "([^"\n]{1,200})"')
_RANK = re.compile(rb'"rank": (\d{1,9})[,}]')
_FIRST_STRING = re.compile(rb'\{"str": \["[^\n]{0,4096}", 0\]\}')
LOG_NAME = re.compile(r"\.(?:log|txt|out|err|sarif)(?:\.gz|\.zst)?$")


@dataclass(frozen=True)
class LogFile:
    """What the two ends of a file say about it."""

    path: str
    start: float
    end: float
    run_id: bytes | None = None
    rank: int | None = None
    is_trace: bool = False
    is_forked: bool = False  # a stock log that uses strings which only its parent's defines


@dataclass
class RunFiles:
    files: list[LogFile] = field(default_factory=list)

    @property
    def start(self) -> float:
        return self.files[0].start

    @property
    def paths(self) -> list[str]:
        return [file.path for file in sorted(self.files, key=lambda file: (file.rank or 0, file.start, file.path))]


def peek(path: str) -> LogFile | None:
    """None for a file that is gone or still empty."""
    try:
        descriptor = open_for_reading(path)
    except FileNotFoundError:
        return None
    except OSError:
        return LogFile(path, 0.0, 0.0)  # reading it gives the error that names the cause
    try:
        status = os.fstat(descriptor)
        head, tail = (os.pread(descriptor, _PEEK, offset) for offset in (0, max(0, status.st_size - _PEEK)))
    except OSError:
        return None
    finally:
        os.close(descriptor)
    first = envelopes.PREFIX.search(head)
    if first is None:
        return LogFile(path, status.st_mtime, status.st_mtime, rank=forms.rank_in_name(path)) if head else None
    clock = Clock(head[first.start() :].partition(b"\nV")[0], status.st_mtime)
    last = envelopes.PREFIX.match(tail, tail.rfind(b"\nV") + 1) or first
    start, end = ((clock.seconds(match[1]) or status.st_mtime) + float(match[2]) for match in (first, last))
    run_id = _RUN_ID.search(head) if b'"pt2tui.run"' in head[:1024] else None
    rank = forms.rank_in_name(path)
    if rank is None and (logged := _RANK.search(tail) or _RANK.search(head)):
        rank = int(logged[1])
    is_forked = not run_id and b'"filename": ' in head and not _FIRST_STRING.search(head)
    return LogFile(path, start, max(start, end), run_id and run_id[1], rank, True, is_forked)


def names_in(folder: str) -> list[str]:
    """The files that may be logs. If there are none, those one level down, where launchers give each rank a folder."""
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"cannot read the folder {folder}: {error.strerror}") from error
    if found := [entry.path for entry in entries if LOG_NAME.search(entry.name) and entry.is_file()]:
        return found
    below = (entry.path for entry in entries if entry.is_dir() and os.access(entry.path, os.R_OK))
    return [entry.path for inner in below for entry in os.scandir(inner) if "torch_trace" in entry.name]


def sibling_names(path: str) -> list[str]:
    """The files that our tracer may have written beside `path` for other processes."""
    folder, name = os.path.split(path)
    stem, suffix = map(re.escape, os.path.splitext(name))
    sibling = re.compile(rf"{stem}\.(rank\d+-)?pid\d+(-\d+)?{suffix}")
    try:
        return [os.path.join(folder, entry) for entry in sorted(os.listdir(folder or ".")) if sibling.fullmatch(entry)]
    except OSError:
        return []  # a folder may let us read a file without letting us list it


def runs_among(files: Iterable[LogFile]) -> list[RunFiles]:
    """Newest first."""
    files = sorted(files, key=lambda file: (file.start, file.path))
    if any(file.is_trace for file in files):
        # Beside traces, a job's console output would only repeat them. Packed traces can't be looked into here.
        files = [file for file in files if file.is_trace or "torch_trace" in file.path]
    elif files:
        return [RunFiles(files)]
    launches: list[RunFiles] = []
    by_id: dict[bytes, RunFiles] = {}
    stock, stock_end = None, 0.0
    for file in files:
        if file.run_id:
            launch = by_id.setdefault(file.run_id, RunFiles())
        else:
            goes_on = file.start <= stock_end or file.is_forked or not file.is_trace
            launch = stock = stock if stock and goes_on else RunFiles()
            stock_end = max(stock_end, file.end)
        if not launch.files:
            launches.append(launch)
        launch.files.append(file)
    return _join_nodes(launches)


def _join_nodes(launches: list[RunFiles]) -> list[RunFiles]:
    runs: list[RunFiles] = []
    ranks: set[int] = set()
    for launch in reversed(launches):
        own = {file.rank for file in launch.files if file.rank is not None}
        gap = runs[-1].start - max(file.end for file in launch.files) if runs else 0.0
        # Stock logs name no launch, and their nodes' clocks may be in different zones.
        may_join = gap < _SAME_LAUNCH_SECONDS or not any(file.run_id for file in launch.files)
        if may_join and own and ranks and own.isdisjoint(ranks):
            runs[-1].files[:0] = launch.files
            ranks |= own
        else:
            runs.append(launch)
            ranks = own
    return runs
