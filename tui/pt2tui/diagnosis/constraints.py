"""A size that was declared dynamic and that the code pins or narrows."""

import re

from pt2tui.diagnosis.finding import Finding
from pt2tui.model.compiles import Compile
from pt2tui.model.failures import Chain
from pt2tui.model.names import brief, plain
from pt2tui.model.stacks import Stack, user_frame
from pt2tui.model.symbols import SYMBOL, shape_guards, specializations, symbols

_SOURCE = r"L\[[^ ]{1,1000}?\.size\(\)\[\d{1,9}\]"
_PINNED = re.compile(
    r"(?:specialized it|inferred) to be a constant \((\d{1,20})\)|as dynamic.{0,200}? static shape of (\d+)"
)
_NAMED = re.compile(rf"You marked (\S{{1,1000}}) as dynamic|(?:(\w{{1,200}}) = |\()({_SOURCE})")
_GUARD = re.compile(r"satisfy the generated guard (.{1,1000}?)\.?$")
_MARKS = ("Constraints violated", "conflicts between user-specified ranges")


def constraint_violation(finding: Finding, chain: Chain, compile: Compile | None) -> Finding | None:
    messages = (raised.message for raised in reversed(chain) if _is_violation(raised.name, raised.message))
    if (message := next(messages, None)) is None:
        return None
    bullets = [line.strip(" -")[:3000] for line in message.split("\n", 2000) if line.lstrip().startswith("- ")]
    first = bullets[0] if bullets else message.partition("\n")[0][:3000]
    named = _NAMED.search(first)
    name = plain(named[1] or named[3]) if named else "a size"
    more = f" torch lists {len(bullets) - 1} more." if len(bullets) > 1 else ""
    finding = finding.but(kind="constraint_violation")
    if pinned := _PINNED.search(first):
        return _pinned(finding, name, pinned[1] or pinned[2], compile, more)
    guard = _GUARD.search(first)
    needs = plain(guard[1]) if guard else None
    stack = _narrowing_stack(compile, name) if compile else ()
    return _at(finding, stack, compile).but(
        title=f"{brief(name)} is declared wider than the code allows" + (f": it needs {needs}" if needs else ""),
        detail=f"{plain(first)}{more}",
        fix="Narrow the declared range to what this line allows, with Dim(min=…, max=…), or remove its check.",
    )


def _is_violation(name: str, message: str) -> bool:
    return name == "ConstraintViolationError" or any(mark in message[:500] for mark in _MARKS)


def _pinned(finding: Finding, name: str, value: str, compile: Compile | None, more: str) -> Finding:
    same_value = [found for found in compile.memo(specializations) if found.value == value] if compile else []
    found = next((each for each in same_value if name in each.sources), same_value[0] if same_value else None)
    if found:
        # Export names the user's Dim, and the log names the input.
        source = found.sources[0]
        name = (
            name if name in found.sources or "flat_args" in source else source if "." in name else f"{source} ({name})"
        )
        finding = _at(finding, found.stack, compile).but(evidence=(*finding.evidence, found.record))
    is_export = compile.id is None if compile else "Dim" in (finding.quote or "").partition("Suggested")[2]
    allow = "declare it as Dim.AUTO" if is_export else "use maybe_mark_dynamic in place of mark_dynamic"
    return finding.but(
        title=f"{brief(name)} is declared dynamic, but the code pins it to {value}",
        detail=f"This line only works, or was only traced, for a size of {value}.{more}",
        fix=f"Take the size from the tensor with .size(…) rather than from a constant. If it may be fixed, {allow}.",
    )


def _narrowing_stack(compile: Compile, name: str) -> Stack:
    known = compile.memo(symbols)
    own = {symbol.name for symbol in known.values() if symbol.source == name} or set(known)
    guards = (guard for guard in compile.memo(shape_guards) if own & set(SYMBOL.findall(guard.expression)))
    return next((guard.stack for guard in guards if user_frame(guard.stack)), ())


def _at(finding: Finding, stack: Stack, compile: Compile | None) -> Finding:
    if not user_frame(stack):
        return finding
    outer = compile.call_stack if compile and compile.id else ()
    return finding.but(location=user_frame(stack), stack=(*outer, *stack))
