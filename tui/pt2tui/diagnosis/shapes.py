"""What tracing decided about sizes and values without failing: specializations, and all that a draft export reports."""

import re
from collections.abc import Iterator

import msgspec

from pt2tui.diagnosis.failures import DATA_FIX
from pt2tui.diagnosis.finding import Finding, about
from pt2tui.model.compiles import Compile
from pt2tui.model.names import brief
from pt2tui.model.stacks import user_frame
from pt2tui.model.symbols import assumptions, in_users_words, origins, shape_guards, specializations, symbols

_FAKE_KERNELS = ("missing_fake_kernel", "mismatched_fake_kernel")
_DRAFT_KINDS = frozenset({"expression_created", "guard_added", "propagate_real_tensors_provenance", *_FAKE_KERNELS})


class _Kernel(msgspec.Struct):
    op: str = "an operator"
    reason: str | None = None


class _KernelEnvelope(msgspec.Struct):
    missing_fake_kernel: _Kernel | None = None
    mismatched_fake_kernel: _Kernel | None = None


def specialization_findings(compile: Compile) -> Iterator[Finding]:
    """Under torch.compile a pinned size is harmless until it changes, and then the recompile names the line."""
    is_export, is_draft = compile.id is None, _is_draft(compile)
    has_no_outcome = is_export and compile.status == "unknown" and not compile.process.info
    for found in compile.memo(specializations):
        location = user_frame(found.stack)
        if location is None or not any(".size(" in source for source in found.sources):
            continue
        if has_no_outcome:
            outcome = "The log shows no exported program after it, so the export probably failed on this (inferred)."
        elif is_export:
            outcome = "The exported program accepts only that size."
        else:
            outcome = "That is harmless unless the size changes; then each new size is a recompile."
        yield Finding(
            kind="specialization",
            severity="warning" if has_no_outcome or is_draft else "info",
            title=f"{brief(found.sources[0])} is pinned to {found.value}",
            detail=f"It was traced as dynamic, but this line needs one value. {outcome}",
            fix="Take the size from the tensor with .size(…) rather than from a constant." if is_export else None,
            location=location,
            stack=found.stack if is_export else (*compile.call_stack, *found.stack),
            cause=location.place,
            evidence=(found.record,),
            **about([compile]),
        )


def _is_draft(compile: Compile) -> bool:
    named = compile.export and "draft" in (compile.export.api or "")
    return bool(named) or (compile.id is None and not _DRAFT_KINDS.isdisjoint(compile.by_kind))


def draft_findings(compile: Compile) -> Iterator[Finding]:
    if not _is_draft(compile):
        return
    known = compile.memo(symbols)
    for assumed in assumptions(compile):
        condition, location = in_users_words(assumed.expression, known), user_frame(assumed.stack)
        why = f"The export took {condition} to be {assumed.result}, as in the example, and asserts that at run time."
        yield Finding(
            kind="data_dependent",
            severity="warning",
            title=f"Draft export baked in a tensor's value: {condition} is {assumed.result}",
            detail=" ".join([why, *origins(assumed.expression, known)]),
            fix=DATA_FIX,
            location=location,
            stack=assumed.stack,
            cause=location.place if location else condition,
            evidence=(assumed.record,),
            **about([compile]),
        )
    yield from _added_guards(compile)
    yield from _fake_kernels(compile)


def _added_guards(compile: Compile) -> Iterator[Finding]:
    known = compile.memo(symbols)
    pinned = {user_frame(found.stack) for found in compile.memo(specializations)}
    for guard in compile.memo(shape_guards):
        location = user_frame(guard.stack)
        is_on_sizes = guard.record.kind == "guard_added" and not re.search(r"\bu\d", guard.expression)
        if is_on_sizes and location and location not in pinned:
            condition = in_users_words(guard.expression, known)
            yield Finding(
                kind="specialization",
                severity="info",
                title=f"Draft export added the guard {condition}",
                detail="The exported program accepts only sizes for which that holds.",
                location=location,
                stack=guard.stack,
                cause=f"{location.place} {condition}",
                evidence=(guard.record,),
                **about([compile]),
            )


def _fake_kernels(compile: Compile) -> Iterator[Finding]:
    records = [record for kind in _FAKE_KERNELS for record in compile.of_kind(kind)]
    made = [symbol for symbol in compile.memo(symbols).values() if not symbol.source]
    for record, envelope in compile.process.envelopes(records, _KernelEnvelope):
        kernel = envelope.missing_fake_kernel or envelope.mismatched_fake_kernel or _Kernel()
        # The record has no stack, but the sizes that torch then guesses for the result are logged right beside it.
        nearest = min(made, key=lambda symbol: abs(symbol.record.offset - record.offset), default=None)
        stack = nearest.stack if nearest else compile.call_stack
        fault = "has no fake kernel" if envelope.missing_fake_kernel else "has a fake kernel that disagrees with it"
        yield Finding(
            kind="export_error",
            severity="warning",
            title=f"{kernel.op} {fault}",
            detail=f"{kernel.reason or ''} Draft export guessed its result from the example.".lstrip(),
            fix="Register a fake kernel with register_fake that returns the real shape, dtype and device.",
            location=user_frame(stack),
            stack=stack,
            cause=kernel.op,
            evidence=(record,),
            **about([compile]),
        )
