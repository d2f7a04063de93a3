"""What console text and SARIF are translated into, so that the model meets only one form of log."""

from typing import Any, NamedTuple

from pt2tui.logs.records import CompileId


class Event(NamedTuple):
    """The content of a record, as torch or our tracer would have written it."""

    kind: str
    body: Any = None  # the value under `kind` in the envelope; None makes the event an `artifact` named `kind`
    payload: str = ""
    time: float = 0.0
    pid: int = 0
    rank: int | None = None
    compile_id: CompileId | None = None
    attempt: int = 0
    line: int | None = None  # where it starts in the text that it came from
    speaker: str = ""  # the container or worker that printed it: they often share a pid
