"""Compiles and exports that failed, and exceptions that ended the job: the innermost cause and the user's line."""

import re

import msgspec

from pt2tui.diagnosis.break_reasons import BRANCH_FIX, explain_break
from pt2tui.diagnosis.constraints import constraint_violation
from pt2tui.diagnosis.finding import Finding, about
from pt2tui.logs.records import Record
from pt2tui.logs.tracebacks import exception_chain
from pt2tui.model.breaks import reason_in, stack_in
from pt2tui.model.compiles import Compile
from pt2tui.model.failures import Chain, Raised, chain_text, innermost
from pt2tui.model.stacks import Frame, Stack, frames_in, user_frame
from pt2tui.model.symbols import in_users_words, origins, symbols

_NEEDS_VALUE = re.compile(
    r"Could not (?:guard on|extract specialized integer from) data-dependent expression "
    r"(.{1,500}?)(?: \(unhinted|\.\s|$)",
    re.MULTILINE,
)
_CAUSED_BY = re.compile(r"Caused by: (?:.{0,500}  # |\()((?:[A-Za-z]:)?[^#:\n]{1,1000}):(\d{1,9}) in ([\w<>.]{1,200})")
_WRAPPED = re.compile(r"^(?:backend='[^'\n]{0,200}' raised:\s)(\w{1,200}): (.{1,2000})")
_FAKE_CALL = re.compile(r": got (\w{1,200})\((['\"])(.{1,2000})\2\)")
_OF_TRACING = ("Unsupported", "UncapturedHigherOrderOpError", "UserError")
DATA_FIX = "State what is always true with torch._check(…) before this line, or put both sides in torch.cond."


def logged_chain(compile: Compile) -> Chain:
    """All that the compile's own records say about its failure."""
    if compile.export and compile.export.chain:
        return compile.export.chain
    for _, text in compile.process.texts(compile.of_kind("dynamo_error")[-1:]):
        if chain := msgspec.convert(exception_chain(text), Chain):
            return chain
    metrics = compile.backward if compile.backward and compile.backward.fail_type else compile.metrics
    return (Raised(metrics.failure or "", metrics.fail_reason or ""),) if metrics and metrics.fail_type else ()


def failure_finding(chain: Chain, kind: str, compile: Compile | None, evidence: tuple[Record, ...]) -> Finding:
    """`kind` is for a failure that is of no more specific one."""
    stack = _stack(chain, compile)
    was_suppressed = bool(compile and compile.metrics and compile.metrics.config_suppress_errors)
    finding = Finding(
        kind=kind,
        severity="warning" if was_suppressed else "error",
        title=kind,
        quote=chain_text(chain),
        location=user_frame(stack) or (compile.location if compile else None),
        stack=stack,
        seconds=compile.seconds if compile else None,
        runs_eager=was_suppressed,
        evidence=evidence,
        **about(filter(None, [compile])),
    )
    specific = constraint_violation(finding, chain, compile) or _needs_a_value(finding, chain, compile)
    finding = specific or _untraceable(finding, chain) or _general(finding, chain, compile)
    if was_suppressed:
        return finding.but(detail=f"{finding.detail} suppress_errors is set, so the function runs eager.".lstrip())
    return finding


def _stack(chain: Chain, compile: Compile | None) -> Stack:
    """Dynamo's failures happen in torch's code while it reads the user's, so the traceback is the last resort."""
    outer = compile.call_stack if compile and compile.call_stack else chain[0].stack
    cause = innermost(chain)
    inner_first = (cause, *reversed(chain))
    traced = [stack for raised in inner_first for stack in (raised.user_stack, _quoted_stack(raised.message))]
    if compile and compile.metrics and (file := compile.metrics.fail_user_frame_filename):
        traced.append((Frame(file, compile.metrics.fail_user_frame_lineno),))
    for raised in inner_first:
        if match := _CAUSED_BY.search(raised.message):
            path = compile.process.full_path(match[1]) if compile else match[1]
            traced.append(() if user_frame(raised.stack) else (Frame(path, int(match[2]), match[3]),))
    # The user's code that torch called: a backend, a pass, or a model under non-strict export.
    called = [_down_to(cause, raised) for raised in inner_first if _calls_back(raised.stack)]
    if found := next((stack for stack in (*called[:1], *traced) if user_frame(stack)), None):
        return found if found[0] in outer[:1] else (*outer, *found)
    if compile is None:
        return _down_to(cause, chain[0])
    return (*outer, *filter(None, [compile.definition if compile.id else None]))


def _down_to(cause: Raised, raised: Raised) -> Stack:
    """A cause's traceback starts at the frame that caught it."""
    if cause is raised or not user_frame(cause.stack):
        return raised.stack
    catcher = cause.stack[0].file, cause.stack[0].function
    above = [at for at, frame in enumerate(raised.stack) if (frame.file, frame.function) == catcher]
    return (*raised.stack[: above[-1] if above else None], *cause.stack)


def _calls_back(stack: Stack) -> bool:
    first_of_torch = next((at for at, frame in enumerate(stack) if not frame.is_user), len(stack))
    after = stack[first_of_torch:]
    # Between the user's frames lie those of nn.Module. Only the compiler's own show a call back.
    last_user = max((at for at, frame in enumerate(after) if frame.is_user), default=-1)
    return any(_is_compilers(frame) and "eval_frame" not in frame.file for frame in after[: max(last_user, 0)])


def _is_compilers(frame: Frame) -> bool:
    return any(f"torch/{part}" in frame.file.replace("\\", "/") for part in _COMPILER_PARTS)


_COMPILER_PARTS = ("_dynamo", "_inductor", "_functorch", "export", "_export", "fx", "onnx")


def is_of_the_compiler(chain: Chain) -> bool:
    in_compiler = (_is_compilers(frame) and "eval_frame" not in frame.file for r in chain for frame in r.stack)
    return any(in_compiler) or any(raised.type.startswith(("torch._dynamo", "torch._inductor")) for raised in chain)


def _quoted_stack(message: str) -> Stack:
    for heading in ("User stack:", "User Stack (most recent call last):", "Original traceback:", "Found from :"):
        if heading in message:
            return frames_in(message.partition(heading)[2].split("\n", 400)[:400])
    return stack_in(message)


def _needs_a_value(finding: Finding, chain: Chain, compile: Compile | None) -> Finding | None:
    match = next(filter(None, (_NEEDS_VALUE.search(raised.message) for raised in reversed(chain))), None)
    if match is None:
        return None
    known = compile.memo(symbols) if compile else {}
    condition = in_users_words(match[1], known)
    line = finding.location and finding.location.text
    why = f"Tracing has to decide {condition}, and it does not see the values of tensors."
    return finding.but(
        kind="data_dependent",
        title=f"Cannot trace `{line}`: it depends on a tensor's value"
        if line
        else f"{condition} depends on a tensor's value",
        detail=" ".join([why, *origins(match[1], known)]),
        fix=BRANCH_FIX if match[1].startswith("Eq(u") and match[1].endswith(", 1)") else DATA_FIX,
    )


def _untraceable(finding: Finding, chain: Chain) -> Finding | None:
    """What would have been a graph break, had fullgraph=True or export not forbidden one."""
    raised = innermost(chain)
    if raised.name not in _OF_TRACING:
        return None
    explained = explain_break(reason_in(raised.message))
    if raised.name == "UserError" and not explained.is_data_dependent:
        return None
    return finding.but(
        kind="data_dependent" if explained.is_data_dependent else finding.kind,
        title=f"Cannot trace {explained.subject}"
        if explained.subject[0].islower()
        else f"Cannot trace: {explained.subject}",
        detail=f"{explained.why} With fullgraph=True, and in export, the graph may not break there.".lstrip(),
        fix=explained.fix,
    )


def _general(finding: Finding, chain: Chain, compile: Compile | None) -> Finding:
    cause = innermost(chain)
    headline = cause.headline
    if wrapped := _WRAPPED.match(cause.message.strip()):
        headline = f"{wrapped[1]}: {wrapped[2]}"
    elif fake := _FAKE_CALL.search(cause.message[:10_000]):
        headline = f"{fake[1]}: {fake[3]}"
    verbs = {"compile_error": "failed to compile", "exception": "ended the job"}
    if finding.kind == "exception":
        title = f"The job ended with {headline}"
    else:
        name = compile.name if compile else "The export" if "export" in finding.kind else "A function"
        title = f"{name} {verbs.get(finding.kind, 'failed')}: {headline}"
    outer = [raised.headline for raised in reversed(chain[: chain.index(cause)])]
    return finding.but(
        title=title, detail=" ".join([headline.rstrip(".") + ".", *(f"That led to {text}" for text in outer[:1])])
    )
