"""The difference between two artifacts, without what differs between any two compiles."""

import difflib
import re

_NOISE = [
    (re.compile(pattern), blank)
    for pattern, blank in (
        (r"0x[0-9a-fA-F]{6,16}", "0x…"),
        (r"(?<![\w.])\d{10,20}(?:\.\d{1,9})?\b", "…"),  # object ids and times
        (r"\b[a-z2-7]{2}/c[a-z2-7]{51}\b|\b[a-z2-7]{51,52}\b|\b[0-9a-f]{32}\b", "…"),
        (r"/tmp\w{8}\b", "/tmp…"),
        (r"(<eval_with_key>\.|__compiled_fn_|__resume_at_|AOT ID: \['|\"compile_id\": \")[\w/]{1,80}", r"\1…"),
        (r"Guard (?:eval )?latency = .{1,40}", "Guard latency = …"),
    )
]
_CONTEXT = 3
_MOST_LINES = 20_000  # between the first change and the last; matching more would take minutes


def difference(before: str, after: str) -> list[str]:
    old, new = _quiet(before), _quiet(after)
    start = next((at for at, pair in enumerate(zip(old, new, strict=False)) if pair[0] != pair[1]), None)
    start = min(len(old), len(new)) if start is None else start
    ends = zip(reversed(old[start:]), reversed(new[start:]), strict=False)
    same_end = next((at for at, pair in enumerate(ends) if pair[0] != pair[1]), min(len(old), len(new)) - start)
    start, same_end = max(0, start - _CONTEXT), max(0, same_end - _CONTEXT)
    old, new = old[start : len(old) - same_end], new[start : len(new) - same_end]
    lines = []
    for group in difflib.SequenceMatcher(None, old[:_MOST_LINES], new[:_MOST_LINES]).get_grouped_opcodes(_CONTEXT):
        lines.append(f"@@ line {start + group[0][3] + 1} @@")
        for tag, old_start, old_end, new_start, new_end in group:
            lines += [(" " if tag == "equal" else "-") + line for line in old[old_start:old_end]]
            lines += ["+" + line for line in new[new_start:new_end] if tag != "equal"]
    if max(len(old), len(new)) > _MOST_LINES:
        lines.append(f"@@ only {_MOST_LINES:,} lines from the first change were compared @@")
    return lines


def _quiet(text: str) -> list[str]:
    for pattern, blank in _NOISE:
        text = pattern.sub(blank, text)
    return text.split("\n")
