"""Symbolic sizes: where each symbol came from, and the guards that tracing put on it."""

import re
from typing import NamedTuple

import msgspec

from pt2tui.logs.records import Record
from pt2tui.model.compiles import Compile
from pt2tui.model.names import plain
from pt2tui.model.stacks import LoggedFrame, Stack, user_frame

SYMBOL = re.compile(r"\b(?:s|u|zf|zuf)\d{1,9}\b")
_RELATION = re.compile(r"^(Eq|Ne)\(([^,]{1,500}), ([^,]{1,500})\)$")


class Symbol(NamedTuple):
    name: str
    source: str | None  # in the user's words; None for one that comes from a tensor's values
    value: str | None
    stack: Stack
    record: Record


class ShapeGuard(NamedTuple):
    expression: str
    stack: Stack  # without a frame of the user's where the compiler itself added the guard
    record: Record
    result: str | None = None  # what draft export found by looking at the example's values


class Specialization(NamedTuple):
    sources: tuple[str, ...]
    value: str
    stack: Stack
    record: Record


class _Logged(msgspec.Struct, gc=False):
    symbol: str = ""
    val: str | float | None = None
    value: str | float | None = None
    source: str | None = None
    sources: list[str] | None = None
    expr: str = ""
    result: str | float | bool | None = None
    user_stack: list[LoggedFrame] | None = None
    stack: list[LoggedFrame] | None = None


class _Envelope(msgspec.Struct, gc=False):
    create_symbol: _Logged | None = None
    create_unbacked_symbol: _Logged | None = None
    guard_added_fast: _Logged | None = None
    guard_added: _Logged | None = None
    symbolic_shape_specialization: _Logged | None = None
    propagate_real_tensors_provenance: _Logged | None = None


def _logged(compile: Compile, *kinds: str) -> list[tuple[Record, _Logged, Stack]]:
    found = []
    for kind in kinds:
        for record, envelope in compile.process.envelopes(compile.of_kind(kind), _Envelope):
            if logged := getattr(envelope, kind):
                stack = compile.process.stack_of(logged.user_stack)
                # Non-strict export runs the code for real, so there the line is on the interpreter's own stack.
                if compile.id is None and not user_frame(stack):
                    stack = compile.process.stack_of(logged.stack)
                found.append((record, logged, stack))
    return found


def symbols(compile: Compile) -> dict[str, Symbol]:
    return {
        logged.symbol: Symbol(logged.symbol, logged.source and plain(logged.source), _text(logged.val), stack, record)
        for record, logged, stack in _logged(compile, "create_symbol", "create_unbacked_symbol")
    }


def shape_guards(compile: Compile) -> list[ShapeGuard]:
    found = _logged(compile, "guard_added_fast", "guard_added")
    return [ShapeGuard(logged.expr, stack, record) for record, logged, stack in found]


def assumptions(compile: Compile) -> list[ShapeGuard]:
    """The conditions on tensors' values that a draft export took from its example."""
    found = _logged(compile, "propagate_real_tensors_provenance")
    return [ShapeGuard(logged.expr, stack, record, _text(logged.result)) for record, logged, stack in found]


def specializations(compile: Compile) -> list[Specialization]:
    return [
        Specialization(tuple(map(plain, logged.sources or ())) or (logged.symbol,), str(logged.value), stack, record)
        for record, logged, stack in _logged(compile, "symbolic_shape_specialization")
    ]


def in_users_words(expression: str, known: dict[str, Symbol]) -> str:
    """`Eq(s77, 4)` becomes `x.size(0) == 4`."""
    if match := _RELATION.match(expression):
        expression = f"{match[2]} {'==' if match[1] == 'Eq' else '!='} {match[3]}"
    return SYMBOL.sub(lambda name: (name[0] in known and known[name[0]].source) or name[0], expression)


def origins(expression: str, known: dict[str, Symbol]) -> list[str]:
    """A sentence for each symbol of the expression that comes from a tensor's values."""
    sentences = []
    for name in dict.fromkeys(SYMBOL.findall(expression)):
        if name in known and not known[name].source and (frame := user_frame(known[name].stack)):
            quoted = f" (`{frame.text}`)" if frame.text else ""
            sentences.append(f"{name} comes from a tensor's values at {frame.place}{quoted}.")
    return sentences


def _text(value: object) -> str | None:
    return None if value is None else str(value)
