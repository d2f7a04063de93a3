"""One finding for each line and reason. torch logs a break again for every frame around it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pt2tui.diagnosis.break_reasons import by_design, explain_break, is_in_torchs_wrappers
from pt2tui.diagnosis.finding import Finding, about, lost_seconds
from pt2tui.diagnosis.guards.misses import Miss
from pt2tui.diagnosis.guards.wording import series, values_seen
from pt2tui.model.breaks import GraphBreak, Reason
from pt2tui.model.compiles import Compile
from pt2tui.model.stacks import Frame, file_name
from pt2tui.text import counted, listed

Occurrence = tuple[Compile, GraphBreak]
_INFERRED_BRANCH = Reason("Data-dependent jump", "(This torch logs no reason here. That it is a branch is inferred.)")


@dataclass
class _Group:
    occurrences: list[Occurrence] = field(default_factory=list)
    recompiles: list[Miss] = field(default_factory=list)


def follows_a_break(miss: Miss) -> bool:
    """The Python value that a broken line produced is a constant to the frame that goes on from there."""
    return miss.cause.kind == "value" and miss.cause.subject.startswith("___stack") and bool(miss.compile.resumes)


def graph_break_findings(
    occurrences: Sequence[Occurrence], resumed: Sequence[Compile], aftermath: list[Miss]
) -> Iterator[Finding]:
    """Takes from `aftermath` the recompiles that it can lay at the door of a break."""
    groups: dict[tuple[object, ...], _Group] = {}
    by_line: dict[tuple[str, int | None], _Group] = {}
    for compile, found in _located([*occurrences, *_unlogged_branches(occurrences, resumed)], resumed):
        place = found.location and (found.location.file, found.location.line)
        group = groups.setdefault((place, explain_break(found.reason).subject), _Group())
        group.occurrences.append((compile, found))
        for frame in filter(None, (*found.stack, found.location)):
            by_line[frame.file, frame.line] = group
    unclaimed: list[Miss] = []
    for miss in aftermath:
        resumes, definition = miss.compile.resumes, miss.compile.definition
        owner = resumes and definition and by_line.get((definition.file, resumes[1]))
        (owner.recompiles if owner else unclaimed).append(miss)
    aftermath[:] = unclaimed
    return map(_finding, groups.values())


def _unlogged_branches(occurrences: Sequence[Occurrence], compiles: Sequence[Compile]) -> Iterator[Occurrence]:
    """torch 2.5 splits a graph at a branch without a word. All that shows is a frame that resumes from it."""
    if any(found.record.kind != "compilation_metrics" for _, found in occurrences):
        return
    explained = {compile.function for compile, _ in occurrences}
    latest: dict[tuple[str, str | None], Compile] = {}
    for compile in compiles:
        definition, resumes = compile.definition, compile.resumes
        is_a_later_variant = compile.id and compile.id.number
        if definition is None or not compile.metrics or is_a_later_variant or not compile.process.may_hide_breaks:
            continue
        name = resumes[0] if resumes else definition.function
        parent, latest[definition.file, name] = latest.get((definition.file, name)), compile
        if resumes and parent and parent.metrics and parent.function not in explained:
            location = Frame(definition.file, resumes[1], name)
            yield parent, GraphBreak(_INFERRED_BRANCH, location, (), False, compile.of_kind("compilation_metrics")[0])


def _located(occurrences: Sequence[Occurrence], resumed: Sequence[Compile]) -> Iterator[Occurrence]:
    """torch 2.5 gives no line. The innermost frame with that reason is compiled last, and its resume names the line."""
    innermost = {found.reason.headline: compile for compile, found in occurrences if found.location is None}
    lines: dict[tuple[str, str], list[tuple[float, int]]] = {}
    for compile in resumed if innermost else ():
        if (resumes := compile.resumes) and (definition := compile.definition):
            lines.setdefault((definition.file, resumes[0]), []).append((compile.started, resumes[1]))
    for compile, found in occurrences:
        if found.location is None:
            inner = innermost[found.reason.headline]
            location = inner.location
            if location:
                name = inner.resumes[0] if inner.resumes else location.function or ""
                later = [line for started, line in lines.get((location.file, name), ()) if started > inner.started]
                location = Frame(location.file, later[0], name) if later else location
            found = found._replace(location=location)
        yield compile, found


def _finding(group: _Group) -> Finding:
    first = max((found for _, found in group.occurrences), key=lambda found: len(found.stack))
    explained = explain_break(first.reason)
    if is_in_torchs_wrappers(first.stack) and not explained.is_data_dependent:
        explained = by_design(explained.subject.removesuffix(", inside torch"))
    compiles = list(dict.fromkeys(compile for compile, _ in group.occurrences))
    frames = len({compile.function for compile in compiles})
    skipped = dict.fromkeys(
        compile
        for compile, found in group.occurrences
        if found.gave_up or (compile.metrics and compile.metrics.fail_type and compile.status == "skipped")
    )
    sentences = [f"{explained.why} It splits {counted(frames, 'frame')}."]
    if skipped:
        names = listed(list(dict.fromkeys(_with_place(compile) for compile in skipped)))
        sentences.append(f"Dynamo could not resume {names}, so all of that runs eager.")
    if group.recompiles:
        values = series(values_seen(group.recompiles))
        sentences.append(f"The value that it returns ({values}) caused {counted(len(group.recompiles), 'recompile')}.")
    wasted = [*skipped, *(miss.compile for miss in group.recompiles)]
    restarts = [compile.metrics.dynamo_time_before_restart_s for compile in compiles if compile.metrics]
    restarted = sum(
        seconds or 0.0 for seconds, compile in zip(restarts, compiles, strict=False) if compile not in skipped
    )
    where = first.location and f"{file_name(first.location.file)}:{first.location.line}"
    return Finding(
        kind="graph_break",
        severity="info" if explained.is_deliberate and not skipped else "warning",
        title=f"Graph break: {explained.subject}" + (f", so {next(iter(skipped)).name} runs eager" if skipped else ""),
        detail=" ".join(sentences).strip(),
        fix=explained.fix,
        quote=first.reason.text,
        location=first.location,
        stack=first.stack,
        count=frames,
        seconds=((lost_seconds(wasted) or 0.0) + restarted) or None,
        runs_eager=bool(skipped),
        cause=f"{where} {explained.subject}",
        evidence=(*(found.record for _, found in group.occurrences), *(miss.record for miss in group.recompiles)),
        **about(dict.fromkeys([*compiles, *wasted])),
    )


def _with_place(compile: Compile) -> str:
    return f"{compile.name} ({compile.definition.place})" if compile.definition else compile.name
