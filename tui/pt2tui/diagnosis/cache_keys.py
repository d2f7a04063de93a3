"""Why a compile missed the cache that an earlier run had filled: the parts of its key that differ."""

import difflib
import re

from pt2tui.diagnosis.finding import Finding, about
from pt2tui.model.caches import KeyPart, Lookup, key_parts, lookups
from pt2tui.model.compiles import Compile
from pt2tui.text import listed, shorten

_PLAIN_NAMES = {"gm": "the graph", "torch_version": "the torch build", "system_info": "the GPU or its driver"}
_TENSOR = re.compile(r"TensorMetadata\(dtype=torch\.(\w{1,30}), shape=torch\.Size\((\[[^\]]{0,200}\])\)")
_MOST_SHOWN = 12


def key_change(before: Compile, after: Compile) -> Finding | None:
    old_parts: dict[str, KeyPart] = {}
    new_parts: dict[str, KeyPart] = {}
    missed = []
    for old, new in _pairs(before, after):
        if new.result == "miss" and old.key and new.key != old.key:
            missed.append(new)
            old_parts, new_parts = old_parts or key_parts(before, old), new_parts or key_parts(after, new)
    if not old_parts or not new_parts:
        return None
    absent = KeyPart("", "(absent)")
    parts = {name: (old_parts.get(name, absent), new_parts.get(name, absent)) for name in {**old_parts, **new_parts}}
    differing = {name: pair for name, pair in parts.items() if pair[0].digest != pair[1].digest}
    if not differing:
        return None
    # A new build changes much else along with it, and a setting can change the graph. So the cause comes first.
    order = sorted(differing, key=lambda name: (name != "torch_version", "config" not in name))
    # One more input shifts all that follow it, so the first part under each name speaks for the rest.
    firsts: dict[str, str] = {}
    for name in order:
        firsts.setdefault(_plain(name), name)
    names = list(firsts)
    values = [f"{plain}: {_values(*differing[firsts[plain]])}" for plain in names[:_MOST_SHOWN]]
    old_text, new_text = (part.text for part in differing[order[0]])
    is_reordered = sorted(old_text) == sorted(new_text) and old_text != new_text
    return Finding(
        kind="cache_key_change",
        severity="warning",
        title=f"{after.name} missed the cache: {listed(names, 3)} changed",
        detail=f"Its key differs from the earlier run's in {'; '.join(values)}.",
        fix="Only the order differs, as when a value is made from a set. Sort it." if is_reordered else None,
        quote="\n".join(line for name in order[:_MOST_SHOWN] for line in _diff(name, *differing[name])),
        location=after.location,
        stack=after.call_stack,
        seconds=after.seconds,
        cause=" ".join(names),
        evidence=tuple(lookup.record for lookup in missed),
        **about([after]),
    )


def _pairs(before: Compile, after: Compile) -> list[tuple[Lookup, Lookup]]:
    """Inductor's key first: it has the most telling parts."""
    pairs: list[tuple[Lookup, Lookup]] = []
    for cache in ("FxGraphCache", "AOTAutogradCache"):
        old, new = ([lookup for lookup in each.memo(lookups) if lookup.cache == cache] for each in (before, after))
        pairs += zip(old, new, strict=False)
    return pairs


def _plain(name: str) -> str:
    head, _, index = name.rstrip("]").partition("[")
    if head == "example_inputs":
        return "the inputs"
    return _PLAIN_NAMES.get(head) or index or head


def _values(old: KeyPart, new: KeyPart) -> str:
    if old.text == new.text:
        return "it prints alike, but hashes differently"
    tensors = [_TENSOR.match(part.text) for part in (old, new)]
    briefly = [
        match[1] + match[2] if match else shorten(part.text, 60)
        for match, part in zip(tensors, (old, new), strict=True)
    ]
    if any(tensors) and briefly[0] != briefly[1]:
        return " → ".join(briefly)
    # Long values are shown from just before where they part.
    shared = next((at for at, (one, other) in enumerate(zip(old.text, new.text, strict=False)) if one != other), 0)
    start = max(0, shared - 20) if len(old.text) > 60 else 0
    return " → ".join(("…" if start else "") + shorten(part.text[start:], 60) for part in (old, new))


def _diff(name: str, old: KeyPart, new: KeyPart) -> list[str]:
    lines = difflib.unified_diff(old.text.split("\n")[:5000], new.text.split("\n")[:5000], lineterm="", n=1)
    return [name, *list(lines)[3:60]]
