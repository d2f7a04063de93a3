"""Disk caches: guard misses, bypasses and hits. A cold miss is no finding."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pt2tui.diagnosis.expressions import Clause, clauses
from pt2tui.diagnosis.finding import Finding, about, named_cause
from pt2tui.model.caches import Lookup, key_parts, lookups
from pt2tui.model.compiles import Compile
from pt2tui.model.names import brief
from pt2tui.model.stacks import user_frame
from pt2tui.model.symbols import SYMBOL, ShapeGuard, Symbol, shape_guards, symbols
from pt2tui.text import duration, listed

_PLACEHOLDER = re.compile(r"L\['(t\d{1,9})'\]")
_SYMINT_INPUT = re.compile(r'\w: "Sym\(([^"]{1,200})\)"')
_SYMINT_IN_KEY = re.compile(r"(?:\('([^']{1,200})',\)|(s\d{1,9}))$")
_NUMBER = re.compile(r"(?<![\w'])\d{1,18}\b")
_SIGNS = {" <= ": " ≤ ", " >= ": " ≥ ", " != ": " ≠ ", " == ": " = "}


class _Failed(NamedTuple):
    words: str
    symbols: list[Symbol]
    clause: Clause | None


def guard_miss_findings(compile: Compile) -> list[Finding]:
    """One for each guard, also when both caches missed on it."""
    found = compile.memo(lookups)
    missed: dict[str, list[Lookup]] = {}
    for lookup in found:
        if lookup.failed_guard:
            missed.setdefault(lookup.failed_guard, []).append(lookup)
    return [_guard_miss(compile, guard, same, found) for guard, same in missed.items()]


def cache_findings(compile: Compile) -> Iterator[Finding]:
    found = compile.memo(lookups)
    yield from compile.memo(guard_miss_findings)
    # When AOTAutogradCache is bypassed, the cache inside it usually is too, and for the same reason.
    if bypassed := [lookup for lookup in found if lookup.result == "bypass"]:
        yield _bypass(compile, bypassed)
    if hits := [lookup for lookup in found if lookup.result == "hit"]:
        yield _hit(compile, hits)


def _guard_miss(compile: Compile, guard: str, missed: list[Lookup], every: list[Lookup]) -> Finding:
    failed = _failed_clause(compile, guard, missed)
    added = _guard_that_bounds(compile, failed)
    caches = listed(list(dict.fromkeys(lookup.cache for lookup in missed)))
    sentences = [f"{caches} had an entry for this graph, but its guard does not hold, so it was compiled again."]
    if cold := {lookup.cache for lookup in every if lookup.result == "miss"} - {lookup.cache for lookup in missed}:
        sentences.append(f"{listed(sorted(cold))} had no entry at all.")
    stack = compile.call_stack
    if added and user_frame(added.stack):
        stack = (*stack, *added.stack)
        sentences.append("This line makes the graph depend on that size.")
    else:
        stack = (*stack, *filter(None, [compile.definition]))
        if added:
            sentences.append("Inductor added this guard, not your code: it picks its kernels by size.")
    return Finding(
        kind="cache_guard_miss",
        severity="warning",
        title=f"{compile.name} missed the cache: {failed.words}",
        detail=" ".join(sentences),
        fix="Warm the cache with a size on each side of this bound. It keeps an entry for each.",
        quote=guard,
        location=user_frame(stack) or compile.location,
        stack=stack,
        seconds=compile.seconds,
        cause=named_cause(compile, failed.clause.text if failed.clause else guard),
        evidence=(*(lookup.record for lookup in missed), *([added.record] if added else [])),
        **about([compile]),
    )


def _failed_clause(compile: Compile, guard: str, missed: list[Lookup]) -> _Failed:
    known = compile.memo(symbols)
    behind = {f"t{n}": known[name] for n, name in enumerate(_symint_inputs(compile, missed)) if name in known}
    values = {name: int(symbol.value or 0) for name, symbol in behind.items() if (symbol.value or "").isdecimal()}

    def named(match: re.Match[str]) -> str:
        symbol = behind.get(match[1])
        return brief(symbol.source or symbol.name) if symbol else f"size argument {match[1][1:]}"

    found = clauses(guard, values)
    clause = next((clause for clause in found if clause.holds is False), None)
    suspects = [clause] if clause else [clause for clause in found if clause.holds is None] or found
    text = _PLACEHOLDER.sub(named, " and ".join(suspect.text for suspect in suspects) or guard)
    for plain_sign, sign in _SIGNS.items():
        text = text.replace(plain_sign, sign)
    if clause is None:
        return _Failed(f"cached for {text}", [], None)
    used = [behind[name] for name in clause.placeholders if name in behind]
    if len(used) == 1 and _is_bare(clause):
        return _Failed(f"cached for {text}, but it is {used[0].value}", used, clause)
    now = listed([f"{brief(symbol.source or symbol.name)} is {symbol.value}" for symbol in used])
    return _Failed(f"cached for {text}, but {now}", used, clause)


def _is_bare(clause: Clause) -> bool:
    return len(clause.text.split()) == 3


def _symint_inputs(compile: Compile, missed: list[Lookup]) -> list[str]:
    """`tN` is the Nth symbolic input. The key lists them for its own graph, which may be the backward one."""
    for lookup in missed:
        inputs = (part.text for name, part in key_parts(compile, lookup).items() if name.startswith("example_inputs"))
        if names := [match[1] or match[2] for text in inputs if (match := _SYMINT_IN_KEY.match(text))]:
            return names
    for _, graph in compile.process.texts(compile.of_kind("dynamo_output_graph")[-1:]):
        return _SYMINT_INPUT.findall(graph.partition("def forward(")[2].partition("\n")[0])
    return []


def _guard_that_bounds(compile: Compile, failed: _Failed) -> ShapeGuard | None:
    """This compile met the same decision as the cached one, and took the other side: `s77 >= 16` for `≤ 15`."""
    if failed.clause is None:
        return None
    names = {symbol.name for symbol in failed.symbols}
    bounds = {int(number) + step for number in _NUMBER.findall(failed.clause.text) for step in (-1, 0, 1)}
    guards = [guard for guard in compile.memo(shape_guards) if names & set(SYMBOL.findall(guard.expression))]
    return next((guard for guard in guards if bounds & set(map(int, _NUMBER.findall(guard.expression)))), None)


def _bypass(compile: Compile, bypassed: list[Lookup]) -> Finding:
    reasons = list(dict.fromkeys((lookup.bypass_reason or "no reason was logged").strip() for lookup in bypassed))
    reason = reasons[-1].partition("\n")[0]
    caches = listed(list(dict.fromkeys(lookup.cache for lookup in bypassed)))
    # Inductor's work is most of a compile, and that is still cached when only the outer cache steps aside.
    is_total = any(lookup.cache == "FxGraphCache" for lookup in bypassed)
    cost = "so it is compiled again in every run" if is_total else "so that part of the work is done again in every run"
    is_custom_pass = "custom" in reason and "pass" in reason
    return Finding(
        kind="cache_bypass",
        severity="warning" if is_total else "info",
        title=f"{compile.name} bypassed the cache: {reason}",
        detail=f"{caches} cannot store this graph, {cost}.",
        fix="Make the pass a CustomGraphPass whose uuid() names its version." if is_custom_pass else None,
        quote="\n".join(reasons),
        location=compile.location,
        stack=compile.call_stack,
        seconds=compile.seconds if is_total else None,
        cause=reason,
        evidence=tuple(lookup.record for lookup in bypassed),
        **about([compile]),
    )


def _hit(compile: Compile, hits: list[Lookup]) -> Finding:
    # The outer cache's figure includes the inner one's.
    by_cache = [[hit.seconds_saved or 0.0 for hit in hits if hit.cache == cache] for cache in {h.cache for h in hits}]
    saved = max(map(sum, by_cache))
    return Finding(
        kind="cache_hit",
        severity="info",
        title=f"{compile.name} came from the cache" + (f", which saved {duration(saved)}" if saved else ""),
        detail=f"{listed(list(dict.fromkeys(hit.cache for hit in hits)))} had it. The saving is torch's own estimate.",
        location=compile.location,
        stack=compile.call_stack,
        cause=named_cause(compile),
        evidence=tuple(hit.record for hit in hits),
        **about([compile]),
    )
