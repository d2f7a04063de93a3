"""Runs every diagnosis over a run, and again only over the functions that have changed."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pt2tui.diagnosis import ranks
from pt2tui.diagnosis.accuracy import accuracy_findings
from pt2tui.diagnosis.autograd import recapture_findings
from pt2tui.diagnosis.caches import cache_findings
from pt2tui.diagnosis.cudagraphs import cudagraph_findings
from pt2tui.diagnosis.endings import crash_findings, failure_kind, unfinished_findings
from pt2tui.diagnosis.failures import failure_finding, logged_chain
from pt2tui.diagnosis.finding import Finding, worst_first
from pt2tui.diagnosis.graph_breaks import Occurrence, follows_a_break, graph_break_findings
from pt2tui.diagnosis.guards.misses import Miss, guard_misses
from pt2tui.diagnosis.limits import limit_finding
from pt2tui.diagnosis.merging import across_processes, within_a_process
from pt2tui.diagnosis.onnx import onnx_findings
from pt2tui.diagnosis.recompiles import recompile_findings
from pt2tui.diagnosis.shapes import draft_findings, specialization_findings
from pt2tui.model.breaks import graph_breaks
from pt2tui.model.compiles import Compile, Function
from pt2tui.model.process import Process
from pt2tui.model.run import Run


class Examined(NamedTuple):
    """What one process shows by itself."""

    rank: int | None
    findings: list[Finding]
    profile: ranks.Profile | None

    def detached(self) -> "Examined":
        """Without ties to the model, so that it can be sent to another process."""
        return self._replace(findings=[finding.but(compiles=(), evidence=()) for finding in self.findings])


class _OfFunction(NamedTuple):
    findings: list[Finding]
    misses: list[Miss]
    aftermath: list[Miss]  # recompiles that a graph break may account for
    breaks: list[Occurrence]
    failed: dict[Compile, Finding]


class Diagnosis:
    def __init__(self, run: Run, compare_ranks: bool = False) -> None:
        """`compare_ranks` says that there are ranks besides those in `run`."""
        self._run = run
        self._compare_ranks = compare_ranks
        self._functions: dict[Function, tuple[int, _OfFunction]] = {}
        self._processes: dict[Process, tuple[object, Examined]] = {}
        self._exports: dict[Process, tuple[object, list[Finding]]] = {}

    def examined(self) -> list[Examined]:
        compare = self._compare_ranks or len({process.rank for process in self._run.processes} - {None}) > 1
        for process in self._run.processes:
            revision = process.revision, compare
            if process not in self._processes or self._processes[process][0] != revision:
                self._processes[process] = revision, self._examine(process, compare)
        return [examined for _, examined in self._processes.values()]

    def misses(self) -> list[Miss]:
        """As of the last examination."""
        return [miss for _, found in self._functions.values() for miss in found.misses]

    def _examine(self, process: Process, compare: bool) -> Examined:
        parts = [self._of_function(function) for function in process.functions]
        findings = [finding for part in parts for finding in part.findings]
        aftermath = [miss for part in parts for miss in part.aftermath]
        breaks = [found for part in parts for found in part.breaks]
        if breaks or process.may_hide_breaks:
            findings += graph_break_findings(breaks, process.compiles, aftermath)
        for function in dict.fromkeys(miss.compile.function for miss in aftermath):
            findings += recompile_findings(function, [miss for miss in aftermath if miss.compile.function is function])
        failed = {compile: finding for part in parts for compile, finding in part.failed.items()}
        findings += [*crash_findings(process, failed), *failed.values(), *unfinished_findings(process)]
        findings += [*self._of_exports(process), *accuracy_findings(process), *recapture_findings(process)]
        misses = {miss.compile: miss for part in parts for miss in part.misses} if compare else {}
        return Examined(process.rank, within_a_process(findings), ranks.profile(process, misses) if compare else None)

    def _of_function(self, function: Function) -> _OfFunction:
        revision = sum(compile.revision + 1 for compile in function.compiles)
        known = self._functions.get(function)
        if known is None or known[0] != revision:
            known = self._functions[function] = revision, _examine_function(function)
        return known[1]

    def _of_exports(self, process: Process) -> list[Finding]:
        revision = process.exports.revision, process.alive, process.compiling
        known = self._exports.get(process)
        if known is None or known[0] != revision:
            known = self._exports[process] = revision, list(onnx_findings(process))
        return known[1]


def _examine_function(function: Function) -> _OfFunction:
    # The ONNX exporter's own record of each capture says more than the capture's.
    compiles = [each for each in function.compiles if not (each.export and each.export.within)]
    # Within an export, Dynamo compiles the branches of torch.cond again and again. That is its way of tracing them.
    misses, aftermath = [] if function.compiles[0].export else guard_misses(function), []
    if refused := [compile for compile in compiles if compile.hit_recompile_limit]:
        findings = [limit_finding(refused, misses)]
    else:
        aftermath = [miss for miss in misses if follows_a_break(miss)]
        findings = list(recompile_findings(function, [miss for miss in misses if not follows_a_break(miss)]))
    breaks: list[Occurrence] = []
    failed = {}
    for compile in compiles:
        findings += compile.memo(_of_compile)
        if compile in refused:
            continue
        if compile.status == "failed" and (chain := logged_chain(compile)):
            kinds = ("dynamo_error", "compilation_metrics", "pt2tui.export")
            evidence = tuple(record for kind in kinds for record in compile.of_kind(kind)[-1:])
            failed[compile] = failure_finding(chain, failure_kind(compile), compile, evidence)
        elif compile.id or compile.process.source.form == "console":
            breaks += [(compile, found) for found in compile.memo(graph_breaks)]
    return _OfFunction(findings, misses, aftermath, breaks, failed)


def _of_compile(compile: Compile) -> list[Finding]:
    diagnoses = (cache_findings, specialization_findings, draft_findings, cudagraph_findings)
    return [finding for diagnose in diagnoses for finding in diagnose(compile)]


def combine(examined: Sequence[Examined]) -> tuple[Finding, ...]:
    """The findings of a whole job, worst first."""
    findings = across_processes([(each.rank, each.findings) for each in examined])
    findings += ranks.divergence_findings(profiles(examined))
    return tuple(sorted(findings, key=worst_first))


def profiles(examined: Iterable[Examined]) -> list[ranks.Profile]:
    return ranks.one_for_each_rank([each.profile for each in examined if each.profile])
