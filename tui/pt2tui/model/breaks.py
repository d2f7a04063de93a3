"""Graph breaks, from the several ways in which torch has worded them."""

import re
from typing import NamedTuple

from pt2tui.logs.records import Record
from pt2tui.model.compiles import Compile
from pt2tui.model.stacks import Frame, Stack, frames_in, user_frame

_PLACE = re.compile(r"in user code at (.{1,4096}):(\d{1,9})\s{0,200}$", re.MULTILINE)
_LEAD_IN = re.compile(r"\s{0,200}(?:Graph Break Reason: |Reason: (?:Unsupported: )?|Graph break: )")
_STACK_HEADINGS = ("User code traceback:", "from user code at:", "from user code:")
_NOT_THE_REASON = (*_STACK_HEADINGS, "Stack variable source", "Traceback (most", "Set TORCHDYNAMO_VERBOSE")
_ITEM_WARNING = "Graph break from `Tensor.item()`"


class Reason(NamedTuple):
    """Why Dynamo could not trace something."""

    headline: str
    text: str  # torch's explanation, hints and link, without its internal traceback

    def field(self, name: str) -> str:
        """The line after `Explanation:` or `Developer debug context:`."""
        return self.text.partition(f"{name}:")[2].strip().partition("\n")[0]


class GraphBreak(NamedTuple):
    reason: Reason
    location: Frame | None
    stack: Stack
    gave_up: bool  # on the whole frame, which then runs eager
    record: Record


def reason_in(text: str) -> Reason:
    if text.startswith(_ITEM_WARNING):
        return Reason("Unsupported Tensor.item() call", text.partition("\n\n")[0])
    if lead_in := _LEAD_IN.search(text, 0, 5000):
        text = text[lead_in.end() :]
    text = text[: min((at for mark in _NOT_THE_REASON if (at := text.find(mark)) >= 0), default=len(text))].strip()
    first, _, rest = text.partition("\n")
    if first.rstrip().endswith(":") and rest.strip():  # says which bytecode met the break
        text = rest.strip()
    return Reason(text.partition("\n")[0].strip(), text)


def stack_in(text: str) -> Stack:
    """The user's frames that a message of Dynamo's lists."""
    for heading in _STACK_HEADINGS:
        if heading in text:
            return frames_in(text.partition(heading)[2].partition("Traceback (most")[0].split("\n"))
    return ()


def graph_breaks(compile: Compile) -> list[GraphBreak]:
    found = []
    for record, text in compile.process.texts(compile.of_kind("dynamo_graph_break_reason")):
        stack = stack_in(text)
        location = user_frame(stack)
        if location is None and (match := _PLACE.search(text, 0, 5000)):
            location = Frame(match[1], int(match[2]))
        gave_up = "Skipping the function" in text or "Skipping the frame" in text
        gave_up |= bool(compile.metrics and compile.metrics.gave_up_silently)
        found.append(GraphBreak(reason_in(text), location, stack, gave_up, record))
    metrics = compile.metrics
    if found or metrics is None:
        return found
    # Older versions have no record for a break, only these traces of it in the metrics.
    record = compile.of_kind("compilation_metrics")[0]
    if metrics.fail_type and compile.status == "skipped":
        file, line = metrics.fail_user_frame_filename, metrics.fail_user_frame_lineno
        location = Frame(file, line) if file else None
        return [GraphBreak(reason_in(metrics.fail_reason or metrics.fail_type), location, (), True, record)]
    reasons = [text for text in metrics.restart_reasons or () if not _is_other_restart(text)]
    return [GraphBreak(reason_in(text), None, (), False, record) for text in reasons]


def _is_other_restart(reason: str) -> bool:
    """Dynamo also starts a frame again to specialize a float, or to trace it another way."""
    return reason in ("", "Unknown") or "RestartAnalysis" in reason or "restart" in reason.partition("\n")[0].lower()
