"""One process of a job: its string table, its compiles and what our tracer said about it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

import msgspec

from pt2tui.logs.records import BadRecord, Record, Source
from pt2tui.model.comparisons import Comparisons
from pt2tui.model.exports import Exports
from pt2tui.model.failures import Chain
from pt2tui.model.stacks import Frame, LoggedFrame, Stack

if TYPE_CHECKING:
    from pt2tui.model.compiles import Compile, Function
    from pt2tui.model.run import Run

T = TypeVar("T")
UNKNOWN_FILE = "<unknown file>"


class RunInfo(msgspec.Struct):
    """The `pt2tui.run` record."""

    format: int = 1
    run_id: str | None = None
    command: list[str] | None = None
    cwd: str | None = None
    host: str | None = None
    pid: int | None = None
    start_ticks: int | None = None
    started: str | None = None
    python: str | None = None
    torch: str | None = None
    cuda: str | None = None
    devices: list[str] | None = None
    rank: int | None = None
    world_size: int | None = None
    env: dict[str, str] | None = None
    verbosity: str | None = None


class SourceCopy(msgspec.Struct):
    path: str
    text: str


class Process:
    def __init__(self, run: Run, first: Record) -> None:
        self.run = run
        self.source: Source = first.source
        self.pid = first.pid
        self.rank = first.source.rank
        self.started = first.time
        self.last_time = first.time
        self.info: RunInfo | None = None
        self.logged_version: str | None = None
        self.alive: bool | None = None  # None when the log's writer can't be seen from here
        self.ended = False  # our tracer saw it end
        self.crashes: list[tuple[Record, Chain]] = []  # exceptions that nothing caught, or that the console shows
        self.strings: dict[int, str] = {}
        self.compiles: list[Compile] = []
        self.functions: list[Function] = []
        self.current: Compile | None = None  # the one that logged last
        self.exports = Exports()
        self.comparisons = Comparisons()
        self.source_copies: dict[str, Record] = {}
        self.revision = 0

    def __repr__(self) -> str:
        return f"<Process {self.label}>"

    @property
    def label(self) -> str:
        return f"rank {self.rank}" if self.rank is not None else f"pid {self.pid}" if self.pid else self.source.name

    @property
    def torch_version(self) -> str | None:
        logged = (compile.metrics.pytorch_version for compile in self.compiles[:3] if compile.metrics)
        return (self.info and self.info.torch) or self.logged_version or next(filter(None, logged), None)

    @property
    def may_hide_breaks(self) -> bool:
        """torch 2.5 has no record for a graph break. Nor has it one for its version, which only our tracer adds."""
        return (self.torch_version or "2.5.").startswith("2.5.")

    @property
    def compiling(self) -> Compile | None:
        """The compile that the log stops in."""
        return self.current if self.current and self.current.is_open else None

    def source_text(self, path: str) -> str | None:
        """The log's own copy of a user's file, or the text of a file that torch generated."""
        if (record := self.source_copies.get(path)) is None:
            return None
        if record.kind == "dump_file":
            return next((text for _, text in self.texts([record])), None)
        return next((copy.text for _, copy in self.payloads([record], SourceCopy)), None)

    # Reading records later, when one that turns out to be damaged must cost only itself

    def note_bad(self, record: Record, error: BadRecord) -> None:
        self.run.note_bad(record, error)

    def envelopes(self, records: Iterable[Record], shape: type[T]) -> Iterator[tuple[Record, T]]:
        for record in records:
            try:
                yield record, record.envelope(shape)
            except BadRecord as error:
                self.note_bad(record, error)

    def payloads(self, records: Iterable[Record], shape: type[T]) -> Iterator[tuple[Record, T]]:
        for record in records:
            try:
                yield record, record.payload_as(shape)
            except BadRecord as error:
                self.note_bad(record, error)

    def texts(self, records: Iterable[Record]) -> Iterator[tuple[Record, str]]:
        for record in records:
            try:
                yield record, record.payload()
            except BadRecord as error:
                self.note_bad(record, error)

    # File names

    def stack_of(self, logged: Sequence[LoggedFrame] | None) -> Stack:
        return tuple(Frame(self._file(one.filename), one.line, one.name, one.loc or None) for one in logged or ())

    def _file(self, name: int | str) -> str:
        if isinstance(name, str):
            return name
        return self.strings.get(name) or (name >= 0 and self.run.inherited_string(self, name)) or UNKNOWN_FILE

    def full_path(self, tail: str) -> str:
        """The path that ends so: a guard's comment names its file by its end only, which may start in mid-word."""
        known = [*self.source_copies.copy(), *self.strings.copy().values()]
        ending = [path for path in known if path.endswith(tail)]
        whole = (path for path in ending if path[-len(tail) - 1 : -len(tail)] in ("", "/", "\\"))
        return next(whole, ending[0] if ending and "/" in tail else tail)
