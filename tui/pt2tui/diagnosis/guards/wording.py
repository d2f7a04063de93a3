"""Guard misses in the user's words."""

import re
from collections.abc import Sequence

from pt2tui.diagnosis.guards.causes import Cause
from pt2tui.diagnosis.guards.misses import Miss
from pt2tui.model.compiles import Compile
from pt2tui.model.names import brief
from pt2tui.text import shorten

_STACK_SLOT = re.compile(r"\b___stack\d{1,9}")
_LONG_FLOAT = re.compile(r"-?\d{1,20}\.\d{9,30}(?:e-?\d{1,3})?")
_VALUE_WIDTH = 24


def subject_of(cause: Cause, compile: Compile) -> str:
    if cause.kind == "rank":
        return f"the rank of {_named(cause.subject.removesuffix('.dim()'), compile)}"
    return _named(cause.subject, compile)


def _named(name: str, compile: Compile) -> str:
    return _without_slots(brief(name), compile)


def _without_slots(text: str, compile: Compile) -> str:
    """After a graph break, what was being computed on the broken line has no name of the user's."""
    resumes = "___stack" in text and compile.resumes
    return _STACK_SLOT.sub(f"(value from line {resumes[1]})", text) if resumes else text


def change(miss: Miss, cause: Cause | None = None) -> str:
    """`x.size(0) changed from 4 to 6`."""
    cause = cause or miss.cause
    subject, after = subject_of(cause, miss.compile), miss.value_now(cause)
    if cause.words:
        words = _without_slots(cause.words.replace(cause.subject, brief(cause.subject)), miss.compile)
        if cause.kind == "shape" and cause.note != "duck" and after in ("0", "1"):
            return f"{subject} is {after}, a size that always gets a variant of its own"
        return f"{words}: it is {after}" if cause.kind == "shape" and after and cause.note != "duck" else words
    if cause.kind == "state" and after:
        return f"{subject} was switched {after}" if after in ("on", "off") else f"{subject} changed to {after}"
    if cause.before is not None and after is not None:
        return f"{subject} changed from {_value(cause.before)} to {_value(after)}"
    if cause.before is not None:
        return f"{subject} is no longer {_value(cause.before)}"
    if after is not None:
        return f"{subject} is now {_value(after)}"
    return f"{subject} has another type" if cause.kind == "type" else f"{subject} changed"


def values_seen(misses: Sequence[Miss]) -> list[str]:
    """In the order of the variants, for misses of one cause."""
    key, last = misses[0].cause.key, misses[-1]
    if key[0] in ("shape", "state"):
        return []
    values = [value for miss in misses for value in (miss.cause.before, miss.cause.after)]
    if last.cause.after is None and last.compile.status != "limit":
        values.append(last.value_now(last.cause))
    return [_value(value) for value in dict.fromkeys(values) if value is not None]


def series(values: Sequence[str]) -> str:
    """`0, 1, … 7`."""
    return ", ".join(values) if len(values) <= 4 else f"{values[0]}, {values[1]}, … {values[-1]}"


def changes(misses: Sequence[Miss]) -> str:
    """For misses of one cause."""
    values = values_seen(misses) if len(misses) > 1 else []
    if len(values) < 3:
        return change(misses[0] if values else misses[-1])
    if len(misses) == 2 and misses[0].cause.before == misses[1].cause.before:
        return f"{change(misses[0])}, and to {values[-1]}"
    return f"{subject_of(misses[0].cause, misses[0].compile)} keeps changing: {series(values)}"


def _value(text: str) -> str:
    return f"{float(text):.6g}" if _LONG_FLOAT.fullmatch(text) else shorten(text, _VALUE_WIDTH)
