"""The fast path through a trace: says whose each record is from the two ends of its envelope, and jumps over the rest.

Whatever is not laid out exactly as torch writes it goes to `Salvage`, which decides what a record is.
"""

import re
from functools import lru_cache
from sys import intern

import msgspec

from pt2tui.logs import envelopes, limits
from pt2tui.logs.clock import Clock
from pt2tui.logs.records import Batch, CompileId, Record
from pt2tui.logs.salvage import Salvage
from pt2tui.logs.sources import TraceSource

_STAMP = re.compile(rb"V\d{4} \d\d:\d\d:\d\d\.")
_TIME_SIZE = len(b"V0101 00:00:00.000000")
_HEAD = re.compile(rb' [^{\n]{1,1024}\{"(?:artifact": \{"name": ")?[^"\n]{1,200}"')
_HEAD_PARTS = re.compile(rb'( (\d{1,20}) [^\t]+:\d{1,9}\] )\{"(artifact": \{"name": ")?([\w.:/ -]+)"')
_NUMBER = rb"(?:(\d{1,18})|null)"
_TAIL = re.compile(
    rb'\}(?:, "rank": %b)?(?:, "compiled_autograd_id": %b)?(?:, "frame_id": %b)?(?:, "frame_compile_id": %b)?'
    rb'(?:, "attempt": %b)?(?:\}|(, "has_payload": "))' % ((_NUMBER,) * 5)
)
_CHECKSUM_END = 34  # 32 digits, a quote and a brace
_LONGEST_TAIL = 256
_NEWLINE, _TAB, _QUOTE, _BRACE, _V = b'\n\t"}V'
_Layout = tuple[tuple[int, str, int], tuple[int | None, CompileId | None, int, bool]]
_check_json = msgspec.json.Decoder(msgspec.Raw).decode


@lru_cache(maxsize=4096)
def _head(text: bytes) -> tuple[int, str, int] | None:
    """The pid, the kind, and how far into the line the JSON starts."""
    match = _HEAD_PARTS.fullmatch(text)
    if match is None:
        return None
    kind = intern(match[4].decode())
    if not match[3] and (kind in envelopes.CONTEXT_KEYS or kind in ("artifact", "stack")):
        return None
    return envelopes.process_id(match[2]), kind, _TIME_SIZE + len(match[1])


@lru_cache(maxsize=4096)
def _tail(text: bytes) -> tuple[int | None, CompileId | None, int, bool] | None:
    """The rank, the compile, the attempt, and whether a payload follows."""
    match = _TAIL.fullmatch(text)
    if match is None:
        return None
    rank, autograd, frame, number, attempt = [None if part is None else int(part) for part in match.groups()[:5]]
    return rank, envelopes.compile_id(frame, number, autograd), attempt or 0, match[6] is not None


class Scanner:
    def __init__(self, source: TraceSource, clock: Clock) -> None:
        self._source = source
        self._clock = clock
        self._salvage = Salvage(source, clock)

    def scan(self, data: bytes, base: int, check: bool) -> Batch:
        """Reads the records that lie at offset `base`. With `check`, every envelope and checksum is verified."""
        batch = Batch([], [])
        if not data.endswith(b"\n"):
            self._salvage.read(data, base, batch)
            return batch
        check = check or 0 in data or len(data) > limits.LINE
        source, append, find, rfind = self._source, batch.records.append, data.find, data.rfind
        # What lies between a line's time and its checksum repeats, above all for the events of phases.
        layouts: dict[bytes, _Layout | None] = {}
        stamp, second = b"", None
        start, size = 0, len(data)
        while start < size:
            line_end = find(_NEWLINE, start)
            # A record ends before the next line that starts with V. Few payload lines hold one, so memchr is enough.
            end = find(_V, line_end)
            while end > 0 and data[end - 1] != _NEWLINE:
                end = find(_V, find(_NEWLINE, end))
            if end < 0:
                end = size

            middle, middle_end = start + _TIME_SIZE, line_end - _CHECKSUM_END
            if data[line_end - 2] != _QUOTE or line_end - start > _LONGEST_TAIL:
                tail_end = middle_end if data[line_end - 2] == _QUOTE else line_end
                layout = _layout(data, middle, rfind(_BRACE, start, line_end - 1), tail_end)
            elif (layout := layouts.get(text := data[middle:middle_end])) is None:
                layout = layouts[text] = _layout(data, middle, rfind(_BRACE, start, line_end - 1), middle_end)
            if (now := data[start : start + 15]) != stamp:
                stamp, second = now, self._clock.seconds(now[1:14]) if _STAMP.fullmatch(now) else None
            if layout and second is not None and (micros := data[start + 15 : start + 21]).isdigit():
                (pid, kind, json_start), (rank, compile_id, attempt, has_payload) = layout
                json_start += start
                payload_size = end - line_end - 2 if has_payload else 0
                is_framed = payload_size > 0 and data[line_end + 1] == _TAB if has_payload else end == line_end + 1
                if is_framed and (not check or _is_whole(data, json_start, line_end, payload_size)):
                    offset, length, time = base + json_start, line_end - json_start, second + int(micros) / 1e6
                    append(Record(source, offset, length, payload_size, kind, time, pid, rank, compile_id, attempt))
                    start = end
                    continue
            self._salvage.read(data[start:end], base + start, batch)
            start = end
        return batch


def _layout(data: bytes, head_start: int, tail_start: int, tail_end: int) -> _Layout | None:
    match = _HEAD.match(data, head_start)
    if match is None or not head_start < tail_start < tail_end < tail_start + _LONGEST_TAIL:
        return None
    head, tail = _head(match[0]), _tail(data[tail_start:tail_end])
    return head and tail and (head, tail)


def _is_whole(data: bytes, json_start: int, line_end: int, payload_size: int) -> bool:
    if max(line_end - json_start, payload_size) > limits.LINE - 2048:
        return False
    envelope = data[json_start:line_end]
    try:
        _check_json(envelope)
    except (msgspec.DecodeError, RecursionError):
        return False
    if not payload_size:
        return True
    payload = envelopes.unframe(data[line_end + 1 : line_end + 1 + payload_size])
    return envelopes.checksum(payload) == envelopes.stated_checksum(envelope)
