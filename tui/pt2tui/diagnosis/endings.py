"""How a process ended: with an exception, or in the middle of a compile."""

from collections.abc import Iterator

from pt2tui.diagnosis.failures import failure_finding, is_of_the_compiler
from pt2tui.diagnosis.finding import Finding, about, named_cause
from pt2tui.model.activity import last_stall, phase_path
from pt2tui.model.compiles import Compile
from pt2tui.model.failures import Chain
from pt2tui.model.process import Process
from pt2tui.model.stacks import user_frame
from pt2tui.text import duration


def crash_findings(process: Process, failed: dict[Compile, Finding]) -> Iterator[Finding]:
    """An exception that a failed compile raised tells it in full, so it takes that compile's place in `failed`."""
    for record, chain in list(process.crashes):
        if chain[0].name == "KeyboardInterrupt" or _is_the_onnx_exports(process, chain):
            continue
        earlier = [compile for compile in process.compiles[-8:] if compile.started <= record.time or not record.time]
        compile = next((each for each in reversed(earlier) if _raised(each, chain)), None)
        if compile and compile.status == "limit":
            continue
        if compile and compile in failed:
            own = failed.pop(compile)
            yield failure_finding(chain, failure_kind(compile), compile, (*own.evidence[:1], record))
        elif not is_of_the_compiler(chain):
            yield failure_finding(chain, "exception", None, (record,))
        else:
            in_export = any("export" in frame.file for frame in chain[0].stack if not frame.is_user)
            yield failure_finding(chain, "export_error" if in_export else "compile_error", None, (record,))


def failure_kind(compile: Compile) -> str:
    return "compile_error" if compile.id else "export_error"


def _raised(compile: Compile, chain: Chain) -> bool:
    names = {raised.name for raised in chain}
    if compile.export:
        return any(raised.name in names for raised in compile.export.chain or ())
    if compile.hit_recompile_limit:
        return "FailOnRecompileLimitHit" in names or "RecompileLimitExceeded" in names
    return any(metrics and metrics.failure in names for metrics in (compile.metrics, compile.backward))


def _is_the_onnx_exports(process: Process, chain: Chain) -> bool:
    told = [raised.headline for root in process.exports.roots[-1:] for raised in root.chain[:1]]
    return any(raised.headline in told for raised in chain)


def unfinished_findings(process: Process) -> Iterator[Finding]:
    compile = process.compiling
    if compile is None or compile.status != "unfinished":
        return
    phase, stall = phase_path(compile), last_stall(compile)
    stack = (*compile.call_stack, *(stall.user_stack if stall else ()))
    if not (stall and user_frame(stall.user_stack)):
        stack = (*stack, *filter(None, [compile.definition]))
    seconds = process.last_time - compile.started
    was_interrupted = any(chain[0].name == "KeyboardInterrupt" for _, chain in process.crashes)
    if was_interrupted:
        why = "The job was interrupted."
    elif process.info:
        why = "The process is gone without an exception, as after kill -9 or running out of memory (inferred)."
    else:
        why = "Its process was killed, or the log is cut short, or it is still being written on another machine."
    sentences = [f"The log ends {duration(seconds)} into this compile.", why]
    if stall and stall.stack:
        sentences.append(f"It was last seen in {stall.stack[-1].function} ({stall.stack[-1].place}).")
    yield Finding(
        kind="unfinished",
        severity="error",
        title=f"{compile.name} never finished compiling" + (f": it stopped in {phase}" if phase else ""),
        detail=" ".join(sentences),
        location=user_frame(stack),
        stack=stack,
        seconds=seconds,
        cause=named_cause(compile),
        evidence=tuple(compile.records[-3:]),
        **about([compile]),
    )
