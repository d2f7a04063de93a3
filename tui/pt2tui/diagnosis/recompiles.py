"""Recompiles of one function, grouped by their cause."""

from collections.abc import Iterator, Sequence

from pt2tui.diagnosis.finding import Finding, about, lost_seconds, named_cause
from pt2tui.diagnosis.guards.advice import PINNED, advice
from pt2tui.diagnosis.guards.misses import Miss
from pt2tui.diagnosis.guards.wording import change, changes, subject_of
from pt2tui.model.compiles import DEFAULT_LIMIT, Function
from pt2tui.model.names import family
from pt2tui.model.settings import settings
from pt2tui.model.stacks import user_frame
from pt2tui.model.symbols import Specialization, specializations
from pt2tui.text import counted, listed

_REAL_TIME = 5.0  # seconds from which a single recompile is worth a warning


def by_cause(misses: Sequence[Miss]) -> list[list[Miss]]:
    """The most frequent cause first."""
    groups: dict[tuple[str, str], list[Miss]] = {}
    for miss in misses:
        groups.setdefault(miss.cause.key, []).append(miss)
    return sorted(groups.values(), key=len, reverse=True)


def pinned_by(misses: Sequence[Miss]) -> Specialization | None:
    """Dynamo makes a size dynamic once it has changed. If the code then needs its value, this is where."""
    kind, subject = misses[0].cause.key
    if kind != "size":
        return None
    for miss in reversed(misses[-3:]):
        for found in miss.compile.memo(specializations):
            if subject in map(family, found.sources) and user_frame(found.stack):
                return found
    return None


def recompile_findings(function: Function, misses: Sequence[Miss]) -> Iterator[Finding]:
    return (_finding(function, group) for group in by_cause(misses))


def _finding(function: Function, misses: list[Miss]) -> Finding:
    last, cause = misses[-1], misses[-1].cause
    compile, seconds = last.compile, lost_seconds(miss.compile for miss in misses)
    pin = pinned_by(misses)
    # The same change twice is one more variant for each of two others. A third time, or a new value, is a pattern.
    is_same_change = len(misses) == 2 and cause.before is not None and misses[0].cause.before == cause.before
    repeats = len(misses) > 1 and not is_same_change and not _is_flag(last)
    is_normal = _is_flag(last) or (cause.kind == "size" and not pin) or (seconds or 0.0) < _REAL_TIME
    stack = (*compile.call_stack, *pin.stack) if pin else last.stack
    title = f"{compile.name} recompiled: {changes(misses)}"
    sentences = [_what_happened(misses)]
    if pin:
        sentences.append(f"Dynamo made {subject_of(cause, compile)} dynamic, but this line pins it to one value.")
    elif cause.kind == "size" and len(misses) == 1 and cause.note != "parameter":
        sentences.append("One recompile for a size is normal: by default, Dynamo then makes that size dynamic.")
    elif cause.note == "inductor":
        sentences.append("Inductor added this bound, not your code: it picks its kernels by size.")
    if repeats and (warning := _heading_for_limit(function)):
        sentences.append(warning)
    return Finding(
        kind="recompile",
        severity="warning" if repeats or not is_normal else "info",
        title=title,
        detail=" ".join(sentences),
        fix=PINNED if pin else advice(cause, repeats),
        quote=last.failure.text,
        location=user_frame(stack) or compile.location,
        stack=stack,
        count=len(misses),
        seconds=seconds,
        cause=named_cause(compile, *cause.key),
        evidence=(*(miss.record for miss in misses), *([pin.record] if pin else [])),
        **about(miss.compile for miss in misses),
    )


def _is_flag(miss: Miss) -> bool:
    """What has two values costs one more variant at most, as a train and eval pair does."""
    cause = miss.cause
    return cause.kind in ("state", "requires_grad") or cause.before in ("True", "False")


def _what_happened(misses: list[Miss]) -> str:
    last = misses[-1]
    id = last.compile.id
    nearest = f"the nearest variant, {id._replace(number=last.nearest)}" if id and last.nearest is not None else None
    if len(misses) > 1:
        said = f"It recompiled {counted(len(misses), 'time')} for this. The last time, {change(last)}."
    else:
        said = f"Compared with {nearest or 'an earlier variant'}, {change(last)}."
    others = [change(last, cause) for cause in last.causes[1:]]
    return f"{said} Also, {listed(others)}." if others else said


def _heading_for_limit(function: Function) -> str | None:
    latest = function.compiles[-1]
    variants = ((latest.id and latest.id.number) or 0) + 1
    if variants < 4:
        return None
    configured = settings(function.compiles[0])
    limit = configured.get("dynamo.recompile_limit") or configured.get("dynamo.cache_size_limit") or DEFAULT_LIMIT
    if not isinstance(limit, int) or not limit / 2 <= variants <= limit:
        return None
    return f"It has {variants} variants and the recompile limit is {limit}: past that, new values run eager."
