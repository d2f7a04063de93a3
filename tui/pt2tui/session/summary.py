"""A job reduced to plain values, which is all that reports need. Ranks are reduced side by side, one for each core."""

import gc
import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, NamedTuple

from pt2tui.diagnosis.engine import Diagnosis, Examined, combine, profiles
from pt2tui.diagnosis.finding import Finding
from pt2tui.diagnosis.ranks import Profile
from pt2tui.errors import InputError
from pt2tui.logs import limits, runs
from pt2tui.logs.finder import Finder
from pt2tui.logs.records import Skipped
from pt2tui.model.compiles import Compile
from pt2tui.model.exports import ExportNode
from pt2tui.model.process import Process
from pt2tui.model.stacks import Frame
from pt2tui.session.load import Progress, read, read_all, refuse_damage, without_collecting
from pt2tui.session.reading import Reading, job_name
from pt2tui.session.snapshot import Snapshot

_WORTH_A_POOL = 16 * limits.MIB


class CompileRow(NamedTuple):
    id: str | None
    rank: int | None
    pid: int | None
    function: str | None
    location: Frame | None
    status: str
    seconds: float | None
    attempts: int
    cache: str | None
    is_recompile: bool


class ProcessRow(NamedTuple):
    rank: int | None
    pid: int | None
    host: str | None
    torch: str | None
    form: str
    is_alive: bool
    comparisons: int


class Part(NamedTuple):
    """What some of a job's files show."""

    processes: list[ProcessRow]
    compiles: list[CompileRow]
    exports: list[dict[str, Any]]
    records: int
    skipped: Sequence[Skipped]


@dataclass(frozen=True)
class Summary:
    name: str
    findings: Sequence[Finding]
    profiles: Sequence[Profile]
    notices: Sequence[str]
    processes: list[ProcessRow]
    compiles: list[CompileRow]
    exports: list[dict[str, Any]]
    records: int
    skipped: Sequence[Skipped]

    @property
    def compile_seconds(self) -> float:
        """Of the slowest rank: ranks compile at the same time."""
        by_rank: dict[int | None, float] = {}
        for compile in self.compiles:
            by_rank[compile.rank] = by_rank.get(compile.rank, 0.0) + (compile.seconds or 0.0)
        return max(by_rank.values(), default=0.0)


def summary_of(snapshot: Snapshot) -> Summary:
    part = _part(snapshot.processes, snapshot.compiles, snapshot.record_count, snapshot.skipped)
    return Summary(snapshot.name, snapshot.findings, snapshot.profiles, snapshot.notices, *part)


def summarize(
    paths: Sequence[str], *, strict: bool = False, run: int = 1, on_progress: Progress | None = None
) -> Summary:
    finder = Finder(paths, run)
    shares = _shares(finder.files())
    with without_collecting():
        if len(shares) > 1:
            return _in_parallel(job_name(paths), shares, finder.notices, strict, on_progress)
        return summary_of(read(paths, strict=strict, run=run, on_progress=on_progress))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _shares(paths: list[str]) -> list[list[str]]:
    """Files that can be read apart from each other. A forked child's stock log needs its parent's."""
    if len(paths) < 2 or _cores() < 2 or not all(map(os.path.isfile, paths)):
        return []
    files = [runs.peek(path) for path in paths]
    if sum(map(os.path.getsize, paths)) < _WORTH_A_POOL or any(not f or f.is_forked or not f.is_trace for f in files):
        return []
    size = -(-len(paths) // (8 * _cores()))
    return [paths[start : start + size] for start in range(0, len(paths), size)]


def _in_parallel(
    name: str, shares: list[list[str]], notices: list[str], strict: bool, on_progress: Progress | None
) -> Summary:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    sizes = [sum(map(os.path.getsize, share)) for share in shares]
    parts: list[Part] = []
    examined: list[Examined] = []
    # Frozen, what a worker inherits is left alone by its collections, and so is never copied.
    with ProcessPoolExecutor(min(_cores(), len(shares)), multiprocessing.get_context("fork"), gc.freeze) as pool:
        for part, found in pool.map(_read_share, shares, [strict] * len(shares)):
            parts.append(part)
            examined += found
            if on_progress:
                on_progress(sum(sizes[: len(parts)]), sum(sizes))
    skipped = [each for part in parts for each in part.skipped]
    if strict:
        refuse_damage(skipped)
    return Summary(
        name,
        combine(examined),
        profiles(examined),
        notices,
        [process for part in parts for process in part.processes],
        [compile for part in parts for compile in part.compiles],
        [export for part in parts for export in part.exports],
        sum(part.records for part in parts),
        skipped,
    )


def _read_share(paths: list[str], strict: bool) -> tuple[Part, list[Examined]]:
    gc.collect()  # the previous share's run
    with closing(Reading(paths, follow=False, strict=strict, with_siblings=False)) as reading:
        read_all(reading)
        if problem := reading.fatal_problem():
            raise InputError(problem)
        run = reading.run
        examined = [each.detached() for each in Diagnosis(run, compare_ranks=True).examined()]
        reading.take_late_damage()
        return _part(run.processes, run.compiles, len(run.records), run.skipped), examined


def _part(processes: Sequence[Process], compiles: Sequence[Compile], records: int, skipped: Sequence[Skipped]) -> Part:
    exports = [_export(root) for process in processes for root in process.exports.roots]
    return Part(list(map(_process, processes)), list(map(_compile, compiles)), exports, records, skipped)


def _process(process: Process) -> ProcessRow:
    host, checks = process.info.host if process.info else None, sum(check.count for check in process.comparisons.items)
    form, alive = process.source.form, bool(process.alive)
    return ProcessRow(process.rank, process.pid or None, host, process.torch_version, form, alive, checks)


def _compile(compile: Compile) -> CompileRow:
    return CompileRow(
        compile.id and str(compile.id),
        compile.rank,
        compile.process.pid or None,
        compile.function_name,
        compile.location,
        compile.status,
        compile.seconds,
        compile.attempts,
        compile.cache_result,
        bool(compile.id and compile.id.number),
    )


def _export(node: ExportNode) -> dict[str, Any]:
    return {
        "label": node.label,
        "kind": node.kind,
        "status": node.status,
        "seconds": node.seconds,
        "location": node.location,
        "children": list(map(_export, node.children)),
    }
