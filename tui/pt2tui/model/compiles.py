"""A compile: one id in one process, with its attempts and its backward. And a function: the compiles of one frame."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import msgspec

from pt2tui.logs.records import CompileId, Record
from pt2tui.model.failures import Chain
from pt2tui.model.metrics import Metrics
from pt2tui.model.phases import Phase, PhaseTree
from pt2tui.model.stacks import Frame, LoggedFrame, Stack, user_frame

if TYPE_CHECKING:
    from pt2tui.model.process import Process

T = TypeVar("T")
# skipped: Dynamo gave up on the frame, and it runs eager. limit: it was refused by the recompile limit.
Status = Literal["ok", "compiling", "unfinished", "skipped", "limit", "failed", "unknown"]

DEFAULT_LIMIT = 8  # variants of one function

_RESUMED = re.compile(r"torch_dynamo_resume_in_(.+)_at_(\d+)$")
_GIVING_UP = ("Unsupported", "SkipFrame", "TooManyBreaks", "StepUnsupported")
# What torch and transformers put around a model's `forward`.
_WRAPPERS = ("inner", "wrapper", "wrapped_func", "decorate_context", "_call_impl", "_wrapped_call_impl")
_OF_EXPORTS = frozenset(
    {"exported_program", "create_symbol", "graph_dump", "dynamo_start", "dynamo_output_graph", "make_fx_fail_partial"}
)
_CACHES = ("aotautograd_cache", "fx_graph_cache")


class ExportCall(msgspec.Struct):
    """A `pt2tui.export` record."""

    event: str
    api: str | None = None
    target: str | None = None
    strict: bool | None = None
    stack: Stack | None = None
    seconds: float | None = None
    chain: Chain | None = None
    failed: bool = False
    within: str | None = None  # `onnx` for a capture of the ONNX exporter's, which tries several


class _Call(msgspec.Struct):
    stack: Stack | None = None
    function: Frame | None = None
    owner: str | None = None


class _Stacked(msgspec.Struct):
    stack: list[LoggedFrame] | None = None


class _StackEnvelope(msgspec.Struct):
    dynamo_start: _Stacked | None = None
    create_symbol: _Stacked | None = None
    stack: list[LoggedFrame] | None = None


class Function:
    """The variants that Dynamo compiled for one code object, oldest first."""

    def __init__(self) -> None:
        self.compiles: list[Compile] = []

    @property
    def definition(self) -> Frame | None:
        return next((found for compile in self.compiles if (found := compile.own_definition())), None)


class Compile:
    def __init__(self, process: Process, id: CompileId | None, function: Function) -> None:
        self.process = process
        self.id = id  # None for export and AOTInductor
        self.function = function
        self.records: list[Record] = []
        self.by_kind: defaultdict[str, list[Record]] = defaultdict(list)
        self.metrics: Metrics | None = None
        self.backward: Metrics | None = None
        self.export: ExportCall | None = None
        self.revision = 0  # grows whenever what can be said about the compile may have changed
        self._memo: dict[Any, tuple[int, Any]] = {}
        self._phases: PhaseTree | None = None
        function.compiles.append(self)

    def __repr__(self) -> str:
        return f"<Compile {self.label}>"

    def of_kind(self, kind: str) -> Sequence[Record]:
        return self.by_kind.get(kind, ())

    def memo(self, work: Callable[[Compile], T]) -> T:
        """`work(self)`, done again only after the compile has changed."""
        revision = self.revision
        known = self._memo.get(work)
        if known is None or known[0] != revision:
            known = self._memo[work] = (revision, work(self))
        result: T = known[1]
        return result

    # Who it is

    @property
    def rank(self) -> int | None:
        return self.process.rank

    @property
    def definition(self) -> Frame | None:
        """Where the function is defined. The compile that hits the limit doesn't say, so its siblings do."""
        return self.own_definition() or self.function.definition

    def own_definition(self) -> Frame | None:
        metrics = self.metrics
        if metrics and metrics.co_filename:
            return Frame(metrics.co_filename, metrics.co_firstlineno, metrics.co_name)
        if (call := self.memo(Compile._traced_call)) and call.function:
            return call.function
        start = self._logged_stack("dynamo_start")
        return start[-1] if start else None

    @property
    def function_name(self) -> str | None:
        if self.id is None:
            return self.export.target if self.export else None
        definition = self.definition
        return definition.function if definition else None

    @property
    def resumes(self) -> tuple[str, int] | None:
        """The function and line of the graph break that this frame goes on from."""
        match = _RESUMED.match(self.function_name or "")
        return (match[1], int(match[2])) if match else None

    @property
    def name(self) -> str:
        """What to call it in a sentence."""
        if self.id is None:
            is_export = self.export or not _OF_EXPORTS.isdisjoint(self.by_kind)
            return f"export {self.function_name or ''}".strip() if is_export else "work outside a compile"
        if self.id.frame is None:
            return "compiled autograd"
        resumes, call, definition = self.resumes, self.memo(Compile._traced_call), self.definition
        name = resumes[0] if resumes else self.function_name or f"frame {self.id.frame}"
        if call and call.owner:
            name = call.owner if name in _WRAPPERS else f"{call.owner}.{name}"
        elif name in _WRAPPERS and definition and not definition.is_project:
            name = "the optimizer" if "optim" in definition.file else "the model"
        return f"{name} after line {resumes[1]}" if resumes else name

    @property
    def label(self) -> str:
        return f"{self.id} {self.name}" if self.id else self.name

    @property
    def call_stack(self) -> Stack:
        """The stack down to the call of the compiled function, as far as the log has it."""
        return self.memo(Compile._find_call_stack)

    @property
    def names_its_caller(self) -> bool:
        """After torch 2.8, `dynamo_start` drops its last two frames. Unless both are torch's, one is the call."""
        stack, version = self.call_stack, self.process.torch_version or "2.8."
        if not stack or not stack[-1].is_user or self.by_kind.keys() & {"pt2tui.call", "create_symbol"}:
            return True
        is_whole = self.resumes or version.startswith(("2.5.", "2.6.", "2.7.", "2.8."))
        return bool(is_whole) or f"{self.function_name}(" in (stack[-1].text or "")

    @property
    def location(self) -> Frame | None:
        """The function's definition; the call instead, when what was compiled is a library's wrapper."""
        definition = self.definition
        is_telling = definition and (
            definition.is_project or (definition.is_user and definition.function not in _WRAPPERS)
        )
        return definition if is_telling else user_frame(self.call_stack) or definition

    def _find_call_stack(self) -> Stack:
        if self.export and self.export.stack:
            return self.export.stack
        if (call := self.memo(Compile._traced_call)) and call.stack:
            return call.stack[:-1] if call.stack[-1].file.endswith("eval_frame.py") else call.stack
        # dynamo_start can lack the calling frame, which create_symbol has, above torch's own.
        stack = self._logged_stack("create_symbol")
        if user_frame(stack) and self.id:
            return stack[: max(index for index, frame in enumerate(stack) if frame.is_user) + 1]
        if self.id:
            return self._logged_stack("dynamo_start")[:-1]
        first = next((record for record in self.records if record.kind != "chromium_event"), None)
        return self._logged_stack(first.kind) if first else ()

    def _traced_call(self) -> _Call | None:
        return next(self.process.payloads(self.of_kind("pt2tui.call"), _Call), (None, None))[1]

    def _logged_stack(self, kind: str) -> Stack:
        for _, found in self.process.envelopes(self.of_kind(kind), _StackEnvelope):
            return self.process.stack_of((found.dynamo_start or found.create_symbol or found).stack)
        return ()

    # How it went

    @property
    def started(self) -> float:
        return self.records[0].time if self.records else self.process.started

    @property
    def attempts(self) -> int:
        ending = self.of_kind("compilation_metrics") or self.records
        return ending[-1].attempt + 1 if ending else 1

    @property
    def seconds(self) -> float | None:
        """Forward and backward together; None while the log doesn't say."""
        if self.export:
            return self.export.seconds
        forward, backward = (metrics.seconds if metrics else None for metrics in (self.metrics, self.backward))
        return forward if backward is None else (forward or 0.0) + backward

    @property
    def phases(self) -> list[Phase]:
        return self._phase_tree().roots

    @property
    def open_phases(self) -> tuple[Phase, ...]:
        """The phases that have begun and not ended, outermost first."""
        return tuple(self._phase_tree().open)

    def _phase_tree(self) -> PhaseTree:
        self._phases = tree = self._phases or PhaseTree()
        tree.catch_up(self.of_kind("chromium_event"), self.process.note_bad)
        return tree

    def forget(self) -> None:
        """Drops what was worked out from the records, which have been rearranged or can now be read better."""
        self._phases = None
        self.revision += 1

    @property
    def is_open(self) -> bool:
        """Whether the log stops in the middle of it, or of its backward."""
        if self.export:
            return self.export.event == "begin"
        if self is not self.process.current or self.process.source.form != "trace":
            return False
        if self.hit_recompile_limit:
            return False
        if ends := self.of_kind("compilation_metrics"):
            backward_began = self.backward is None and self.records[-1].time > ends[-1].time
            return backward_began and any("backward" in phase.name for phase in self.open_phases[:2])
        return bool((self.id and self.by_kind.keys() & {"dynamo_start", "pt2tui.call"}) or self.open_phases)

    @property
    def hit_recompile_limit(self) -> bool:
        if self.metrics:
            return self.metrics.hit_recompile_limit
        # Of a compile that it refuses, torch 2.5 logs the failed guards and nothing more.
        process, kinds = self.process, self.by_kind.keys() - {"pt2tui.call"}
        if kinds != {"recompile_reasons"} or process.source.form != "trace" or process.crashes:
            return False
        return process.ended or self is not process.compiles[-1] or bool(self.id and self.id.number == DEFAULT_LIMIT)

    @property
    def status(self) -> Status:
        if self.is_open:
            return "compiling" if self.process.alive else "unfinished"
        if self.export:
            return "failed" if self.export.chain or self.export.failed else "ok"
        if self.backward and self.backward.fail_type:
            return "failed"
        if self.hit_recompile_limit:
            return "limit"
        metrics = self.metrics
        if metrics is None:
            return "ok" if "exported_program" in self.by_kind or (self.id and self.id.frame is None) else "unknown"
        if metrics.fail_type is None:
            return "skipped" if self.id and (metrics.has_guarded_code is False or metrics.gave_up_silently) else "ok"
        # Without fullgraph=True a break is logged as one, and the program goes on without the frame.
        return "skipped" if metrics.failure in _GIVING_UP and self.memo(_went_on) else "failed"

    @property
    def cache_result(self) -> str | None:
        """`hit`, `miss` or `bypass`: the best that either disk cache did."""
        for result in ("hit", "miss", "bypass"):
            if any(f"{cache}_{result}" in self.by_kind for cache in _CACHES):
                return result
        return None


def _went_on(compile: Compile) -> bool:
    if "dynamo_graph_break_reason" in compile.by_kind:
        return True
    # Versions that log no break for a skipped frame leave only this sign.
    return "dynamo_error" not in compile.by_kind and compile is not compile.process.compiles[-1]
