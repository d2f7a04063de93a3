"""A function that hit the recompile limit, with all the recompiles that led there."""

import math
from collections.abc import Hashable, Sequence

from pt2tui.diagnosis.finding import Finding, about, lost_seconds, named_cause
from pt2tui.diagnosis.guards.advice import PINNED, advice
from pt2tui.diagnosis.guards.misses import Miss
from pt2tui.diagnosis.guards.wording import changes, subject_of
from pt2tui.diagnosis.recompiles import by_cause, pinned_by
from pt2tui.model.compiles import Compile
from pt2tui.model.stacks import user_frame
from pt2tui.text import counted, listed

_BOUNDED = frozenset({"state", "dtype", "device", "rank", "requires_grad", "dispatch", "type", "alias", "shape"})
_MODES = "modes"


def limit_finding(refused: Sequence[Compile], misses: Sequence[Miss]) -> Finding:
    compile = refused[0]
    variants = compile.id and compile.id.number
    is_fatal = any(each.metrics and "FailOnRecompileLimitHit" in (each.metrics.fail_type or "") for each in refused)
    is_fatal |= any(each.metrics and "fullgraph=True" in (each.metrics.fail_reason or "")[:100] for each in refused)
    if is_fatal:
        outcome = "With fullgraph=True that is an error, and nothing falls back to eager."
    else:
        outcome = f"From then on, each call of {compile.name} that fits none of them runs eager."
    groups = by_cause(misses)
    stack, fix, quote = (*compile.call_stack, *filter(None, [compile.definition])), None, None
    why = explanation = ""
    if groups and _is_unbounded(groups[0], misses):
        main, pin = groups[0], pinned_by(groups[0])
        why, quote = f": {changes(main)}", main[-1].failure.text
        explanation = "Each new value needs a new variant, so a higher limit would only cost more compiles."
        # The refused compile has no stack of its own in a stock log.
        stack = (*main[0].compile.call_stack, *pin.stack) if pin else main[max(0, len(main) - 2)].stack
        fix = PINNED if pin else advice(main[-1].cause, repeats=True)
        if main[0].cause.subject.startswith("___stack"):
            fix = "This value comes out of a graph break. Mend that break, and these recompiles go with it."
    elif groups:
        axes = _axes(misses)
        needed = max(math.prod(axes.values()), (variants or 0) + 1)
        mix = " × ".join(f"{count} {name}" for name, count in axes.items())
        why = f": {mix} need up to {needed} variants"
        causes = [f"{subject_of(group[0].cause, compile)} ({len(group)})" for group in groups]
        explanation = f"No single guard is to blame. The recompiles came from {listed(causes, 8)}."
        fix = f"If these are all the cases, raise the limit: torch._dynamo.config.recompile_limit = {needed}."
    had = f"It was compiled {counted(variants, 'time')}." if variants else "It has as many variants as are allowed."
    involved = dict.fromkeys([*(miss.compile for miss in misses), *refused])
    return Finding(
        kind="recompile_limit",
        severity="error" if is_fatal else "warning",
        title=f"{compile.name} hit the recompile limit{why}",
        detail=f"{had} {outcome} {explanation}".rstrip(),
        fix=fix,
        quote=quote,
        location=user_frame(stack) or compile.location,
        stack=stack,
        count=len(involved),
        seconds=lost_seconds(involved),
        runs_eager=not is_fatal,
        cause=named_cause(compile),
        evidence=(*(miss.record for miss in misses), *compile.of_kind("compilation_metrics")),
        **about(involved),
    )


def _is_unbounded(group: list[Miss], misses: Sequence[Miss]) -> bool:
    """One cause that never repeats a value made most of the variants."""
    cause = group[0].cause
    if cause.kind in _BOUNDED or cause.before in ("True", "False"):
        return False
    values = [miss.cause.after or miss.cause.before for miss in group]
    never_repeats = None in values or len(set(values)) >= len(values) - 1
    return never_repeats and len(group) * 2 >= len(misses)


def _axes(misses: Sequence[Miss]) -> dict[str, int]:
    """How many values each changing thing took. Global flags come in combinations, so they count as one."""
    causes = {cause.subject: cause for miss in misses for cause in miss.causes}
    flags = [subject for subject, cause in causes.items() if cause.kind == "state"]
    axes: dict[str, int] = {}
    for subject, cause in causes.items():
        if cause.kind != "state":
            seen: set[Hashable] = {c.before for miss in misses for c in miss.causes if c.subject == subject}
            seen |= {c.after for miss in misses for c in miss.causes if c.subject == subject}
            name = subject_of(cause, misses[0].compile)
            plural = name.replace("the rank of", "ranks of") if cause.kind == "rank" else f"values of {name}"
            axes[plural] = max(2, len(seen - {None}))
    if flags:
        modes = {tuple(bool(miss.state.get(flag)) for flag in flags) for miss in misses} | {(False,) * len(flags)}
        axes[_MODES] = len(modes)
    return axes
