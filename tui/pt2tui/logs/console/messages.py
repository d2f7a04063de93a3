"""Turns each message of torch's into the events that a full trace would have held for it."""

import json
import re
from collections.abc import Iterator
from typing import Any

from pt2tui.logs import tracebacks
from pt2tui.logs.console.lines import Origin
from pt2tui.logs.events import Event
from pt2tui.logs.records import CompileId

OPENER = re.compile(
    r"Recompiling function \S|torch\._dynamo hit config\.\w{1,60} \(|WON'T CONVERT \S|Error while creating guard:"
    r"|Graph break (?:\(user stack suppressed due to duplicate graph break\) )?in user code at "
    r"|Graph break from `Tensor\.item\(\)`|skipping cudagraphs due to "
    # Not our own headline, which `pt2tui run` leaves at the end of a job's output.
    r"|Graph break: (?<!warning  .{13})(?<!info  .{13})(?!from user code at:$)"
)
# The first line of a break in torch 2.5, and in later versions a line within the warning about `.item()`.
OLD_BREAK = "Graph break: from user code at:"
SHAPE_OPENER = re.compile(r"(?:create_symbol|create_unbacked_sym\w{3,5}|eval|runtime_assert|set_replacement) ")

_RECOMPILING = re.compile(r"Recompiling function (\S{1,500}) in (.{1,4096}):(\d{1,9})\s{0,200}$")
_LIMITED = re.compile(r"function: '([^'\n]{1,500})' \((.{1,4096}):(\d{1,9})\)")
_WONT_CONVERT = re.compile(r"WON'T CONVERT (\S{1,500}) (.{1,4096}) line (\d{1,9})")
_VARIANT = re.compile(r"(?:!\d{1,9}/)?(\d{1,9})/(\d{1,9})(?:_\d{1,9})?: ")
_INSIDE_A_REASON = ("User stack trace", " ", "\t")
_SYMBOL = re.compile(r"create_symbol (\w{1,50}) = (\S{1,50}) for (\S{1,1000}) (\[[^\]]{0,100}\])")
_UNBACKED = re.compile(r"create_unbacked_sym\w{3,5} (\w{1,50}) (\[[^\]]{0,100}\])")
_GUARD = re.compile(r"(?:eval|runtime_assert) (.{1,2000}?) \[guard added\]")
_REPLACEMENT = re.compile(r"set_replacement (\w{1,50}) = (\d{1,20}) \((\w{1,100})")
_PLACE = re.compile(r"(?:# |\(| at )((?:[A-Za-z]:)?[^\s#:(][^#:(]{0,1000}):(\d{1,9}) in ([\w<>.]{1,200})")
_OF_THE_COMPILER = re.compile(r"torch[./\\](?:_dynamo|_inductor|_functorch|_export|export|fx|onnx)\b")


class Interpreter:
    def __init__(self) -> None:
        self._next_ids: dict[object, CompileId] = {}
        self._explained: dict[tuple[Any, ...], CompileId | None] = {}  # the last recompile that gave its reasons
        self._sources: dict[tuple[Any, ...], str] = {}
        self._guard_stacks: dict[tuple[Any, ...], list[dict[str, Any]]] = {}

    def events(self, text: str, origin: Origin) -> Iterator[Event]:
        if text.startswith("Recompiling"):
            return self._recompile(text, origin)
        if text.startswith("torch._dynamo hit"):
            return self._limit(text, origin)
        if text.startswith("Graph break"):
            text = _with_reason_first(text) if text.startswith(OLD_BREAK) else text
            return iter([Event("dynamo_graph_break_reason", payload=text, compile_id=origin.compile_id)])
        if text.startswith("skipping cudagraphs"):
            return iter([Event("cudagraphs_skipped", payload=text, compile_id=origin.compile_id)])
        if SHAPE_OPENER.match(text):
            return self._shapes(text.partition("\n")[0], origin)
        return self._failure(text, origin)

    def _recompile(self, text: str, origin: Origin) -> Iterator[Event]:
        first, *rest = text.split("\n")
        match = _RECOMPILING.match(first)
        function = match and _function(*match.groups())
        reasons = _reasons(rest)
        compile_id = origin.compile_id or self._infer_id(origin, function, reasons)
        self._explained[origin[:3]] = compile_id
        yield _ours("pt2tui.call", compile_id, function=function)
        yield Event("recompile_reasons", payload=json.dumps(reasons), compile_id=compile_id)

    def _limit(self, text: str, origin: Origin) -> Iterator[Event]:
        match = _LIMITED.search(text)
        function = match and _function(*match.groups())
        reason = text.partition("last reason: ")[2].partition("\nTo log all")[0].strip()
        explained = self._explained.pop(origin[:3], None)
        compile_id = origin.compile_id or explained or self._infer_id(origin, function, [reason])
        if compile_id != explained:
            yield _ours("pt2tui.call", compile_id, function=function)
            yield Event("recompile_reasons", payload=json.dumps([reason] if reason else []), compile_id=compile_id)
        metrics = {"fail_type": "RecompileLimitExceeded", "fail_reason": text.partition("\n")[0]}
        yield Event("compilation_metrics", metrics, compile_id=compile_id)

    def _infer_id(self, origin: Origin, function: dict[str, Any] | None, reasons: list[str]) -> CompileId:
        """For text that has lost its ids: the variants that it lists give the next one, and else we count."""
        if variants := [match for reason in reasons if (match := _VARIANT.match(reason))]:
            return CompileId(int(variants[0][1]), max(int(match[2]) for match in variants) + 1)
        key = origin[:3], str(function)
        last = self._next_ids.get(key) or CompileId(len(self._next_ids), 0)
        self._next_ids[key] = last._replace(number=(last.number or 0) + 1)
        return self._next_ids[key]

    def _shapes(self, text: str, origin: Origin) -> Iterator[Event]:
        whose, body = origin[:4], dict[str, Any]()
        if match := _SYMBOL.match(text):
            self._sources[(*whose, match[1])] = match[3]
            kind, body = "create_symbol", {"symbol": match[1], "val": match[2], "source": match[3], "vr": match[4]}
        elif match := _UNBACKED.match(text):
            kind, body = "create_unbacked_symbol", {"symbol": match[1], "vr": match[2]}
        elif match := _GUARD.match(text):
            kind, body = "guard_added_fast", {"expr": match[1]}
            self._guard_stacks[whose] = _place(text[match.end() :])
        elif (match := _REPLACEMENT.match(text)) and (source := self._sources.get((*whose, match[1]))):
            kind = "symbolic_shape_specialization"
            body = {"symbol": match[1], "sources": [source], "value": match[2], "reason": match[3]}
            body["user_stack"] = self._guard_stacks.get(whose, [])
        else:
            return
        yield Event(kind, {"user_stack": _place(text[match.end() :]), **body}, compile_id=origin.compile_id)

    def _failure(self, text: str, origin: Origin) -> Iterator[Event]:
        gave_up = _WONT_CONVERT.match(text)
        traceback = text[max(0, text.find(tracebacks.HEADER)) :]
        chain = tracebacks.exception_chain(traceback)
        if not chain or not _OF_THE_COMPILER.search(traceback):
            return
        if not (gave_up or text.startswith("Error while")):
            yield _ours("pt2tui.exception", None, chain=chain)
        elif origin.compile_id or gave_up:
            function = gave_up and _function(*gave_up.groups())
            compile_id = origin.compile_id or self._infer_id(origin, function, [])
            metrics = {"fail_type": chain[0]["type"], "fail_reason": chain[0]["message"]}
            if function:
                metrics |= {"co_name": function["function"], "co_filename": function["file"]}
                metrics |= {"co_firstlineno": function["line"], "config_suppress_errors": True}
            yield Event("dynamo_error", payload=traceback, compile_id=compile_id)
            yield Event("compilation_metrics", metrics, compile_id=compile_id)


def _with_reason_first(text: str) -> str:
    """torch 2.5 gives the user's frames, and then the reason as a traceback of its own."""
    frames, header, rest = text.removeprefix(OLD_BREAK).partition(tracebacks.HEADER)
    chain = tracebacks.exception_chain(header + rest)
    return f"Reason: {chain[0]['message']}\nUser code traceback:{frames}" if chain else text


def _function(name: str, file: str, line: str) -> dict[str, Any]:
    return {"file": file, "line": int(line), "function": name}


def _reasons(lines: list[str]) -> list[str]:
    """torch puts a dash before every line, also before those that continue a reason."""
    reasons: list[list[str]] = []
    for line in lines:
        text = line.lstrip()
        if not text.startswith("- "):
            continue
        if reasons and text[2:].startswith(_INSIDE_A_REASON):
            reasons[-1].append(text[2:])
        else:
            reasons.append([text[2:]])
    return ["\n".join(reason).rstrip() for reason in reasons]


def _place(text: str) -> list[dict[str, Any]]:
    """The user's line, from `source  # file:line in function (torch's own place)`."""
    match = _PLACE.search(text)
    if match is None:
        return []
    source = text[: match.start()].strip() if match[0].startswith("#") else None
    return [{"filename": match[1], "line": int(match[2]), "name": match[3], "loc": source}]


def _ours(kind: str, compile_id: CompileId | None, **fields: Any) -> Event:
    return Event(kind, payload=json.dumps({"format": 1, **fields}), compile_id=compile_id)
