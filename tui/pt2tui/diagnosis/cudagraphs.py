"""Graphs that were meant to run as CUDA graphs and don't."""

from collections.abc import Iterator

from pt2tui.diagnosis.finding import Finding, about
from pt2tui.model.compiles import Compile
from pt2tui.model.stacks import frames_in, user_frame


def cudagraph_findings(compile: Compile) -> Iterator[Finding]:
    said = list(compile.process.texts(compile.of_kind("cudagraphs_skipped")))
    if compile.metrics and compile.metrics.cudagraph_skip_reason:
        said.append((compile.of_kind("compilation_metrics")[0], compile.metrics.cudagraph_skip_reason))
    for record, text in said:
        reason = text.partition("\n")[0].removeprefix("skipping cudagraphs due to ").partition(". Found from")[0]
        stack = frames_in(text.split("\n"))
        yield Finding(
            kind="cudagraphs_skipped",
            severity="warning",
            title=f"CUDA graphs are skipped: {reason}",
            detail="The graph is compiled, but each of its kernels is launched on its own.",
            quote=text,
            location=user_frame(stack) or compile.location,
            stack=stack,
            evidence=(record,),
            **about([compile]),
        )
