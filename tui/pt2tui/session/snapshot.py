"""What the screen and the reports are given: the run as it stood at one moment."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from pt2tui.diagnosis.finding import Finding
from pt2tui.logs.records import Record, Skipped
from pt2tui.model.compiles import Compile
from pt2tui.model.process import Process


@dataclass(frozen=True)
class Snapshot:
    name: str = ""  # the input as the user named it
    generation: int = 0  # grows when all that came before is void: a new run at the path, a seek backwards
    processes: tuple[Process, ...] = ()
    compiles: tuple[Compile, ...] = ()
    findings: tuple[Finding, ...] = ()  # worst first
    records: Sequence[Record] = ()  # shared with the reader, which appends: only the first `record_count` belong here
    record_count: int = 0
    skipped: tuple[Skipped, ...] = ()
    notices: tuple[str, ...] = ()  # what the user should know about the input: truncated, older runs left out
    progress: float | None = None  # the share that has been read, while there is a backlog
    waiting: bool = False  # for a file that isn't there yet
    live: bool = False  # someone is still writing
    error: str | None = None  # why reading has stopped


class Session(Protocol):
    def snapshot(self) -> Snapshot:
        """The latest one, at once. It is the same object until something changes."""

    def close(self) -> None: ...
