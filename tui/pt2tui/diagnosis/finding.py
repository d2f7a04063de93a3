"""A finding: one root cause, with its line, its cost and what to change."""

from collections.abc import Iterable
from typing import Any, Literal, TypedDict

import msgspec

from pt2tui.logs.records import Record
from pt2tui.model.compiles import Compile
from pt2tui.model.stacks import Frame, Stack, project_frame
from pt2tui.text import shorten

Severity = Literal["error", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "info")
TITLE_WIDTH = 120
KINDS = (
    *("recompile", "recompile_limit", "graph_break", "cache_guard_miss", "cache_bypass", "cache_hit"),
    *("cache_key_change", "constraint_violation", "specialization", "data_dependent", "compile_error", "export_error"),
    *("onnx_unsupported_op", "onnx_static_dim", "onnx_error", "accuracy_mismatch", "accuracy_error"),
    *("rank_divergence", "unfinished", "exception", "cudagraphs_skipped"),
)


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    kind: str
    severity: Severity
    title: str  # one line, in the user's terms
    detail: str = ""  # what happened, in a few sentences
    fix: str | None = None  # our advice, each proven by a test
    quote: str | None = None  # torch's own words, or the whole exception chain
    location: Frame | None = None
    stack: Stack = ()
    compile_ids: tuple[str, ...] = ()
    ranks: tuple[int, ...] = ()
    count: int = 1
    seconds: float | None = None  # the time lost
    runs_eager: bool = False
    # Names the cause without its values, so that it is known again in another rank, another run or a moment later.
    cause: str = ""
    compiles: tuple[Compile, ...] = ()
    evidence: tuple[Record, ...] = ()

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "title", shorten(self.title, TITLE_WIDTH) or self.kind)

    def but(self, **changes: Any) -> "Finding":
        if "title" in changes:
            changes["title"] = shorten(changes["title"], TITLE_WIDTH)
        return msgspec.structs.replace(self, **changes)

    @property
    def key(self) -> tuple[str, str]:
        return self.kind, self.cause or f"{self.location and self.location.place} {self.title}"

    @property
    def project_location(self) -> Frame | None:
        """The nearest frame of the user's own project, when the finding lies in a library."""
        if self.location is None or self.location.is_project:
            return None
        return project_frame(self.stack)


class _About(TypedDict):
    compiles: tuple[Compile, ...]
    compile_ids: tuple[str, ...]


def about(compiles: Iterable[Compile]) -> _About:
    """The fields of a finding that say which compiles it concerns."""
    compiles = tuple(compiles)
    return {"compiles": compiles, "compile_ids": tuple(dict.fromkeys(str(each.id) for each in compiles if each.id))}


def lost_seconds(compiles: Iterable[Compile]) -> float | None:
    return sum(compile.seconds or 0.0 for compile in compiles) or None


def named_cause(compile: Compile, *words: str) -> str:
    """A `cause` within the compile's function. Ids differ between runs and ranks, so it goes by name and place."""
    definition = compile.definition
    return " ".join([definition.place if definition else "", compile.name, *words])


def worst_first(finding: Finding) -> tuple[int, bool, float]:
    """A sort key: errors, then what runs eager, then by seconds lost."""
    return SEVERITIES.index(finding.severity), not finding.runs_eager, -(finding.seconds or 0.0)
