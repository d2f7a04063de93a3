"""Takes one line of console text apart: whatever launchers put in front, torch's own prefix, and the text."""

import re
from typing import NamedTuple

from pt2tui.logs.envelopes import process_id
from pt2tui.logs.records import CompileId

LONGEST_PREFIX = 1024

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,32}[A-Za-z]")
_ID = r"\[(?:!(?P<autograd>\d{1,9})/?)?(?:(?P<frame>\d{1,9})/(?P<number>\d{1,9}))?(?:_(?P<attempt>\d{1,9}))?\] ?"
_TOPIC = r"\[__\w{1,60}\] ?"
_PREFIXES = [
    re.compile(pattern)
    for pattern in (
        rf"[VDIWEC](?P<stamp>\d{{4}} \d\d:\d\d:\d\d)(?P<fraction>\.\d{{1,9}}) {{1,8}}(?P<pid>\d{{1,20}}) "
        rf"[^\]\n]{{1,400}}:\d{{1,9}}\] ?(?:{_ID})?(?:{_TOPIC})?",
        # Up to torch 2.2.
        rf"\[\d{{4}}-\d\d-\d\d \d\d:\d\d:\d\d,\d{{3}}\] (?:{_ID})?torch[\w.]{{0,200}}: \[[A-Z]{{4,8}}\] ?",
        # What is left when someone has trimmed the time by hand.
        rf"(?:{_ID})?{_TOPIC}",
    )
]
_COMPILE_ID = re.compile(_ID + "$")
_RANK = re.compile(r"\brank[ =_]?(\d{1,9})\b", re.IGNORECASE)
_WORKER_RANK = re.compile(r"Worker_TP(\d{1,9})\b")
_CLOCK = re.compile(r"(?<!\d)\d{1,10}[-:/.]\d[-:/.,+TZ\d]{0,40}")
_PROGRESS_BAR = re.compile(r"\d{1,3}%\|")
_NAME = re.compile(r"[^\s\[]{0,80}[a-z]\S{0,80}")


class Origin(NamedTuple):
    """Who printed a line, as far as its prefixes say."""

    speaker: str = ""
    rank: int | None = None
    pid: int = 0
    compile_id: CompileId | None = None
    attempt: int = 0
    stamp: str = ""
    fraction: float = 0.0


class TorchLine(NamedTuple):
    origin: Origin
    mark: str  # torch's own prefix, which all lines of one message share
    text: str


def cleaned(line: str) -> str:
    """Without colour, and without the progress bars that were drawn on the line before its text."""
    line = line.rstrip("\r").rpartition("\r")[2]
    return _COLOUR.sub("", line) if "\x1b" in line else line


def torch_line(line: str) -> TorchLine | None:
    if "]" not in line:
        return None
    match = next(filter(None, (prefix.search(line, 0, LONGEST_PREFIX) for prefix in _PREFIXES)), None)
    if match is None:
        return None
    parts = match.groupdict()
    origin = launcher_origin(line[: match.start()])._replace(
        pid=process_id(parts.get("pid") or "0"),
        compile_id=_compile_id(match),
        attempt=int(parts["attempt"] or 0),
        stamp=parts.get("stamp") or "",
        fraction=float(parts.get("fraction") or 0),
    )
    return TorchLine(origin, match[0].rstrip(), line[match.end() :])


def launcher_origin(prefix: str) -> Origin:
    """From the text in front of torch's own. Its first word names the container, the host or the worker."""
    if not prefix:
        return Origin()
    rank = _RANK.search(prefix) or _WORKER_RANK.search(prefix)
    words = [] if _PROGRESS_BAR.search(prefix) else steady(prefix).split()
    speaker = words[0] if words and _NAME.fullmatch(words[0]) and ":torch." not in words[0] else ""
    tail = _COMPILE_ID.search(prefix[-60:])
    return Origin(speaker, rank and int(rank[1]), compile_id=tail and _compile_id(tail))


def steady(prefix: str) -> str:
    """A prefix less its clock, which changes from line to line."""
    return _CLOCK.sub("", prefix).rstrip()


def _compile_id(match: re.Match[str]) -> CompileId | None:
    frame, number, autograd = (part and int(part) for part in match.group("frame", "number", "autograd"))
    return None if frame is None and autograd is None else CompileId(frame, number, autograd)  # type: ignore[arg-type]
