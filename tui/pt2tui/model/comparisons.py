"""Accuracy checks: calls of torch's `same`, and runs of `pt2tui.compare`."""

from typing import Literal

import msgspec

from pt2tui.logs.records import BadRecord, Record
from pt2tui.model.failures import Chain
from pt2tui.model.stacks import Frame, Stack, user_frame
from pt2tui.text import counted

# `broadcast` passed only because the shapes broadcast; `swallowed` is a crash that `same_two_models` called a pass.
Outcome = Literal["error", "swallowed", "failed", "broadcast", "passed"]
OUTCOMES: tuple[Outcome, ...] = ("error", "swallowed", "failed", "broadcast", "passed")
Fact = tuple[str, str]  # a name and its value, worded for the screen


class Operand(msgspec.Struct, frozen=True):
    """One side of a comparison, without its content."""

    type: str = "Tensor"
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    summary: str | None = None  # a scalar's value, or a container's length or keys
    nans: int | None = None
    infs: int | None = None

    def __str__(self) -> str:
        if self.shape is None:
            return f"{self.type} {self.summary}" if self.summary else self.type
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


class Extreme(msgspec.Struct, frozen=True):
    """The largest error of its kind. JSON has no infinity, so an error that is not finite is None."""

    error: float | None = None
    index: tuple[int, ...] | None = None
    expected: str | None = None
    actual: str | None = None

    @property
    def size(self) -> str:
        return "not finite" if self.error is None else f"{self.error:.3g}"

    def __str__(self) -> str:
        where = f" at {list(self.index)}" if self.index else ""
        values = f": expected {self.expected}, got {self.actual}" if self.expected else ""
        return f"{self.size}{where}{values}"


class Bucket(msgspec.Struct, frozen=True, array_like=True):
    """How many absolute errors are at most `limit` and above the previous bucket's."""

    limit: float | None  # None in the last bucket, which has no upper end
    count: int

    @property
    def label(self) -> str:
        return "more" if self.limit is None else f"≤ {self.limit:g}" if self.limit else "0"


class Difference(msgspec.Struct, frozen=True):
    """How two values differ at one leaf."""

    path: str = ""  # `['out'][1]`; empty when the values themselves are the leaf
    expected: Operand | None = None
    actual: Operand | None = None
    elements: int | None = None
    differing: int | None = None
    max_abs: Extreme | None = None
    max_rel: Extreme | None = None
    expected_rmse: float | None = None  # against the fp64 reference
    actual_rmse: float | None = None
    histogram: tuple[Bucket, ...] = ()

    @property
    def gist(self) -> str:
        """The most telling difference, in a few words."""
        expected, actual = self.expected or Operand(), self.actual or Operand()
        if str(expected) != str(actual):
            return f"expected {expected}, got {actual}"
        for noun, before, after in (("NaN", expected.nans, actual.nans), ("inf", expected.infs, actual.infs)):
            if (after or 0) != (before or 0):
                return f"{counted(after or 0, noun)}, expected {before or 'none'}"
        if self.max_abs and self.max_abs.error != 0:
            share = f" in {self.differing:,} of {self.elements:,}" if self.differing and self.elements else ""
            return f"off by up to {self.max_abs.size}{share}"
        return f"both hold {counted(actual.nans, 'NaN')}" if actual.nans else "no difference"

    def facts(self) -> list[Fact]:
        facts = [("Path", self.path)] if self.path else []
        for name, operand in (("Expected", self.expected), ("Actual", self.actual)):
            if operand:
                odd = [counted(n, noun) for n, noun in ((operand.nans, "NaN"), (operand.infs, "inf")) if n]
                facts.append((name, ", ".join([str(operand), *odd])))
        if self.differing is not None and self.elements is not None:
            facts.append(("Differing", f"{self.differing:,} of {counted(self.elements, 'element')}"))
        for name, extreme in (("Max abs error", self.max_abs), ("Max rel error", self.max_rel)):
            if extreme:
                facts.append((name, str(extreme)))
        if self.actual_rmse is not None and self.expected_rmse is not None:
            facts.append(("RMSE from fp64", f"actual {self.actual_rmse:.3g}, expected {self.expected_rmse:.3g}"))
        return facts


class Stage(msgspec.Struct, frozen=True):
    """One backend of `pt2tui.compare`, held against eager."""

    backend: str
    status: Literal["passed", "failed", "error"]
    difference: Difference | None = None  # at its worst leaf
    chain: Chain = ()

    @property
    def gist(self) -> str:
        if self.chain:
            return self.chain[-1].headline
        if self.status == "passed" or not self.difference:
            return "matches eager" if self.status == "passed" else "differs from eager"
        return f"{self.difference.path} {self.difference.gist}".lstrip()


class _Check(msgspec.Struct, kw_only=True, eq=False):
    id: int
    api: str  # same, same_two_models or compare
    status: Outcome
    target: str | None = None  # what `compare` or `same_two_models` ran
    stack: Stack = ()
    tolerance: float | None = None
    difference: Difference | None = None  # at the leaf that failed; for `compare`, in the first stage that did
    chain: Chain = ()  # what the comparison, or the code under it, raised
    stages: tuple[Stage, ...] = ()
    note: str | None = None


class _Count(msgspec.Struct):
    id: int
    count: int


class Comparison(_Check, kw_only=True, eq=False):
    """One check. All the passing calls from one line are one comparison."""

    count: int = 1
    records: list[Record] = []

    @property
    def location(self) -> Frame | None:
        return user_frame(self.stack) or (self.stack[-1] if self.stack else None)

    @property
    def first_bad_stage(self) -> Stage | None:
        return next((stage for stage in self.stages if stage.status != "passed"), None)

    @property
    def histogram(self) -> tuple[Bucket, ...]:
        """The absolute errors by decade, without the empty buckets at either end."""
        buckets = self.difference.histogram if self.difference else ()
        filled = [position for position, bucket in enumerate(buckets) if bucket.count]
        return buckets[filled[0] : filled[-1] + 1] if filled else ()

    @property
    def label(self) -> str:
        """One line for a list."""
        name = f"{self.api}({self.target})" if self.target else self.api
        if stage := self.first_bad_stage:
            return f"{name}: {stage.backend}: {stage.gist}"
        if self.status == "passed":
            return f"{name} passed" + (f" {self.count:,} times" if self.count > 1 else "")
        path = f" {self.difference.path}" if self.difference and self.difference.path else ""
        if self.chain:
            return f"{name}{path}: {self.chain[-1].headline}"
        gist = self.difference.gist if self.difference else "failed"
        return f"{name}{path}: {'passed by broadcasting: ' if self.status == 'broadcast' else ''}{gist}"

    def facts(self) -> list[Fact]:
        facts = [(stage.backend, stage.gist) for stage in self.stages]
        facts += self.difference.facts() if self.difference else []
        if self.tolerance is not None:
            facts.append(("Tolerance", f"{self.tolerance:g}"))
        return facts + ([("Note", self.note)] if self.note else [])


class Comparisons:
    """The accuracy checks of one process."""

    def __init__(self) -> None:
        self.items: list[Comparison] = []
        self.revision = 0  # grows with every change
        self._by_id: dict[int, Comparison] = {}

    def add(self, record: Record) -> None:
        if record.kind == "pt2tui.accuracy":
            comparison = Comparison(**msgspec.structs.asdict(record.payload_as(_Check)), records=[record])
            self._by_id[comparison.id] = comparison
            self.items.append(comparison)
        elif record.kind == "pt2tui.accuracy_count":
            tally = record.payload_as(_Count)
            if tally.id not in self._by_id:
                raise BadRecord(f"{record.kind}: the log lacks the check that it counts")
            self._by_id[tally.id].count = tally.count
            self._by_id[tally.id].records.append(record)
        self.revision += 1
