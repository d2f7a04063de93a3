"""What to trace and where to, and how that reaches other processes."""

from __future__ import annotations

import hashlib
import json
import os
import sys
from collections.abc import Mapping
from typing import NamedTuple

VARIABLE = "PT2TUI_TRACE"
VERBOSITIES = ("info", "debug")

_BOOTSTRAP = os.path.join("pt2tui_tracer", "bootstrap")


class Settings(NamedTuple):
    path: str  # absolute, since the job may change its directory
    is_folder: bool
    run_id: str
    verbosity: str = "info"
    source: bool = True

    @property
    def folder(self) -> str:
        return self.path if self.is_folder else os.path.dirname(self.path)


def settings_for(path: str | os.PathLike[str], run_id: str, verbosity: str, source: bool) -> Settings:
    if verbosity not in VERBOSITIES:
        raise ValueError(f"verbosity must be 'info' or 'debug', not {verbosity!r}")
    given = os.path.expanduser(os.fspath(path))
    if not given:
        raise ValueError("the path of the log is empty")
    return Settings(os.path.abspath(given), given.endswith(os.sep) or os.path.isdir(given), run_id, verbosity, source)


def inherited() -> Settings | None:
    """The settings that `pt2tui run`, or a `trace()` further up, gave this process."""
    text = os.environ.get(VARIABLE)
    return Settings(**json.loads(text)) if text else None


def variables_for(settings: Settings, environment: Mapping[str, str]) -> dict[str, str]:
    """What to change in `environment` so that every Python started in it is traced."""
    bootstrap = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bootstrap")
    search_path = environment.get("PYTHONPATH")
    others = [entry for entry in search_path.split(os.pathsep) if not entry.endswith(_BOOTSTRAP)] if search_path else []
    return {VARIABLE: json.dumps(settings._asdict()), "PYTHONPATH": os.pathsep.join([bootstrap, *others])}


def new_run_id(serial: int = 0) -> str:
    """Random, unless this process is one of several peers that each start tracing: those must agree on it.

    `serial` tells apart the traces that one process makes in turn.
    """
    shared = _shared_by_peers()
    if shared is None:
        return os.urandom(8).hex()
    return hashlib.sha256(repr((shared, serial)).encode()).hexdigest()[:16]


def start_ticks(pid: int) -> int | None:
    """When a process started, in the kernel's ticks since boot. With the pid it names one process for good."""
    try:
        with open(f"/proc/{pid}/stat", "rb") as stat:
            return int(stat.read().rpartition(b")")[2].split()[19])
    except (OSError, ValueError, IndexError):
        return None


def _shared_by_peers() -> object:
    get = os.environ.get
    if get("PT2TUI_RUN_ID"):
        return get("PT2TUI_RUN_ID")
    # A step of one task may be an interactive shell, in which each command is a run of its own.
    if get("SLURM_STEP_NUM_TASKS", "1") != "1":
        return get("SLURM_JOB_ID"), get("SLURM_STEP_ID"), get("SLURM_RESTART_COUNT")
    multiprocessing = sys.modules.get("multiprocessing")
    is_worker = multiprocessing is not None and multiprocessing.current_process().name != "MainProcess"
    if is_worker or (get("LOCAL_RANK") and get("WORLD_SIZE", "1") != "1"):
        parent = os.getppid()
        return os.uname().nodename, parent, start_ticks(parent), get("TORCHELASTIC_RESTART_COUNT")
    return None
