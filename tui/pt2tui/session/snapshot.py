"""What the screen and the reports are given: the run as it stood at one moment."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from pt2tui.diagnosis.engine import Diagnosis, combine, profiles
from pt2tui.diagnosis.finding import Finding
from pt2tui.diagnosis.guards.misses import Miss
from pt2tui.diagnosis.ranks import Profile
from pt2tui.logs.records import Record, Skipped
from pt2tui.model.comparisons import Comparison
from pt2tui.model.compiles import Compile
from pt2tui.model.exports import ExportNode
from pt2tui.model.process import Process
from pt2tui.model.run import Run

CONSOLE_NOTICE = (
    "This is console text. A full trace adds compile times, caches, graphs and the line behind each call: "
    "pt2tui run -- python train.py"
)


@dataclass(frozen=True, eq=False)
class Snapshot:
    name: str = ""  # the input as the user named it
    generation: int = 0  # grows when all that came before is void: a new run at the path, a seek backwards
    processes: tuple[Process, ...] = field(default=(), repr=False)
    compiles: tuple[Compile, ...] = field(default=(), repr=False)
    findings: tuple[Finding, ...] = field(default=(), repr=False)  # worst first
    misses: Sequence[Miss] = field(default=(), repr=False)
    profiles: Sequence[Profile] = field(default=(), repr=False)
    # Shared with the reader, which appends: only the first `record_count` belong here.
    records: Sequence[Record] = field(default=(), repr=False)
    record_count: int = 0
    skipped: tuple[Skipped, ...] = ()
    notices: tuple[str, ...] = ()  # what the user should know about the input: truncated, older runs left out
    run_count: int = 1
    progress: float | None = None  # the share that has been read, while there is a backlog
    waiting: bool = False  # for a file that isn't there yet
    live: bool = False  # someone is still writing
    replay: str | None = None  # where a replay stands
    clock: float | None = None  # a replay's time; otherwise it is the real one
    error: str | None = None  # why reading has stopped

    @property
    def exports(self) -> list[ExportNode]:
        return [root for process in self.processes for root in process.exports.roots]

    @property
    def comparisons(self) -> list[Comparison]:
        return [check for process in self.processes for check in process.comparisons.items]


def is_one_of_its_logs(path: str, snapshot: Snapshot) -> bool:
    """The viewer never writes to a log, under whatever name it is asked to."""
    logs = {process.source.name for process in snapshot.processes}
    return os.path.exists(path) and any(os.path.exists(log) and os.path.samefile(log, path) for log in logs)


def snapshot_of(run: Run, diagnosis: Diagnosis, name: str, notices: Sequence[str] = ()) -> Snapshot:
    examined = diagnosis.examined()
    is_console = bool(run.processes) and all(process.source.form == "console" for process in run.processes)
    return Snapshot(
        name=name,
        processes=tuple(run.processes),
        compiles=tuple(run.compiles),
        findings=combine(examined),
        misses=diagnosis.misses(),
        profiles=profiles(examined),
        records=run.records,
        record_count=len(run.records),
        skipped=tuple(run.skipped),
        notices=(*notices, CONSOLE_NOTICE) if is_console else tuple(notices),
        live=any(process.alive for process in run.processes),
    )
