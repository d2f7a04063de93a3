"""Ranks that compile alike, and the first place where some don't."""

import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec

from pt2tui.diagnosis.finding import Finding
from pt2tui.diagnosis.guards.misses import Miss
from pt2tui.diagnosis.guards.wording import change
from pt2tui.model.compiles import Compile
from pt2tui.model.inputs import tensor_inputs
from pt2tui.model.names import brief
from pt2tui.model.process import Process
from pt2tui.model.stacks import Frame
from pt2tui.model.symbols import symbols
from pt2tui.text import number_ranges

_MOST_INPUTS = 16
_WAITING_SECONDS = 30.0
# The calls of a graph, without names, sizes, comments and devices, all of which may rightly differ between ranks.
_CALL = re.compile(r" = ([\w.]{1,200})\(")


class _Operation(msgspec.Struct):
    estimated_runtime_ns: float | None = None


class _Operations(msgspec.Struct):
    ops: list[_Operation] = []


class Behaviour(NamedTuple):
    """What one compile must have in common with its peers on other ranks."""

    label: str
    status: str
    collectives: tuple[str, ...]
    inputs: tuple[tuple[str, str], ...]
    graph: int
    cache: str | None


class Step(NamedTuple):
    behaviour: Behaviour
    id: str | None
    location: Frame | None
    why: str | None  # for a recompile
    started: float
    seconds: float


class Profile(NamedTuple):
    """A rank's compiles, small enough to send between processes."""

    rank: int
    steps: tuple[Step, ...]
    may_go_on: bool  # it is alive, or was stopped: what it lacks is no difference
    is_compiling: bool
    last_time: float
    run_seconds: float | None  # Inductor's estimate for one run of all its graphs

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)


def profile(process: Process, misses: dict[Compile, Miss]) -> Profile | None:
    if process.rank is None or process.source.form != "trace":
        return None
    compiles = [compile for compile in process.compiles if not compile.is_open or compile.metrics]
    steps = tuple(_step(compile, misses.get(compile)) for compile in compiles)
    is_compiling = process.compiling is not None
    may_go_on = bool(process.alive or is_compiling or process.crashes)
    estimate = sum(compile.memo(_run_seconds) for compile in compiles) or None
    return Profile(process.rank, steps, may_go_on, is_compiling, process.last_time, estimate)


def _step(compile: Compile, miss: Miss | None) -> Step:
    location, why = (miss.location, change(miss)) if miss else (compile.location, None)
    id = compile.id and str(compile.id)
    return Step(compile.memo(_behaviour), id, location, why, compile.started, compile.seconds or 0.0)


def _behaviour(compile: Compile) -> Behaviour:
    process = compile.process
    schedules = process.payloads(compile.of_kind("inductor_collective_schedule"), list[str])
    collectives = [name.removesuffix(".default").rpartition(".")[2] for _, names in schedules for name in names]
    dynamic = {symbol.source for symbol in compile.memo(symbols).values()}
    inputs = []
    for name, tensor in tensor_inputs(compile, _MOST_INPUTS).items():
        sizes = ["*" if f"{name}.size({dim})" in dynamic else str(size) for dim, size in enumerate(tensor.size)]
        inputs.append((name, f"{tensor.dtype}[{', '.join(sizes)}]"))
    graphs = [_CALL.findall(text) for _, text in process.texts(compile.of_kind("dynamo_output_graph"))]
    digest = zlib.crc32(repr(graphs).encode())
    return Behaviour(compile.label, compile.status, tuple(collectives), tuple(inputs), digest, compile.cache_result)


def _run_seconds(compile: Compile) -> float:
    found = compile.process.payloads(compile.of_kind("inductor_runtime_and_tensor_meta"), _Operations)
    return sum(operation.estimated_runtime_ns or 0.0 for _, graph in found for operation in graph.ops) / 1e9


def one_for_each_rank(profiles: Sequence[Profile]) -> list[Profile]:
    """A rank's forked workers and earlier restarts share its number. The one that compiled most speaks for it."""
    ordered = sorted(profiles, key=lambda each: (each.rank, len(each.steps), each.last_time))
    return list({each.rank: each for each in ordered}.values())


def alike(profiles: Sequence[Profile]) -> list[list[Profile]]:
    """The largest group first."""
    groups: dict[object, list[Profile]] = {}
    for each in profiles:
        groups.setdefault((tuple(step.behaviour for step in each.steps), each.is_compiling), []).append(each)
    return sorted(groups.values(), key=len, reverse=True)


def divergence_findings(profiles: Sequence[Profile]) -> Iterator[Finding]:
    """Each rank is named once, at the first compile in which it leaves the majority."""
    together = list(profiles)
    for position in range(max((len(each.steps) for each in profiles), default=0)):
        ahead = [each for each in together if position < len(each.steps)]
        stopped = [each for each in together if position >= len(each.steps) and not each.may_go_on]
        waiting = [each for each in together if position >= len(each.steps) and each.may_go_on]
        if ahead and _left_waiting(ahead, waiting, position):
            stopped += waiting
        sides: dict[Behaviour | None, list[Profile]] = {None: stopped} if stopped else {}
        for each in ahead:
            sides.setdefault(_comparable(each, ahead, position), []).append(each)
        if not sides:
            return
        together, *minorities = sorted(sides.values(), key=lambda side: (-len(side), side[0].rank))
        yield from (_divergence(minority, together, position) for minority in minorities)


def _comparable(own: Profile, peers: list[Profile], position: int) -> Behaviour:
    """A backward graph is compiled later, so a rank that may go on has not yet shown all its collectives."""
    behaviour = own.steps[position].behaviour
    if own.may_go_on:
        most_seen = peers[0].steps[position].behaviour.collectives, peers[-1].steps[position].behaviour.collectives
        longer = (seen for seen in most_seen if seen[: len(behaviour.collectives)] == behaviour.collectives)
        return behaviour._replace(collectives=max(longer, key=len, default=behaviour.collectives))
    return behaviour


def _left_waiting(ahead: list[Profile], behind: list[Profile], position: int) -> bool:
    """A few ranks recompiled long ago, and the rest are not even compiling: those are not merely slower."""
    step = ahead[0].steps[position]
    is_old = max(each.last_time for each in (*ahead, *behind)) - step.started > _WAITING_SECONDS
    return bool(step.why) and is_old and len(ahead) <= len(behind) and not any(each.is_compiling for each in behind)


def _divergence(minority: list[Profile], majority: list[Profile], position: int) -> Finding:
    own, theirs = (side[0].steps[position] if position < len(side[0].steps) else None for side in (minority, majority))
    who, others = _ranks(minority), _ranks(majority)
    what, risk = _difference(own, theirs)
    step = own or theirs
    assert step is not None
    return Finding(
        kind="rank_divergence",
        severity="warning",
        title=f"{who.capitalize()} {what}",
        detail=f"Before {step.behaviour.label}, {who} compiled as {others} did. {risk}",
        location=step.location,
        stack=tuple(filter(None, [step.location])),
        compile_ids=tuple(filter(None, [step.id])),
        ranks=tuple(each.rank for each in minority),
        seconds=(own and own.seconds) or None,
        cause=f"{step.behaviour.label} {what}",
    )


def _ranks(side: list[Profile]) -> str:
    return f"{'rank' if len(side) == 1 else 'ranks'} {number_ranges(each.rank for each in side)}"


def _difference(own: Step | None, theirs: Step | None) -> tuple[str, str]:
    waiting = "While one rank compiles, the others wait for it in the next collective, which can time out."
    if own and own.why and (theirs is None or own.behaviour.label != theirs.behaviour.label):
        return f"alone recompiled {own.behaviour.label}: {own.why}", waiting
    if own is None or (theirs and theirs.why and own.behaviour.label != theirs.behaviour.label):
        assert theirs is not None
        return f"did not compile {theirs.behaviour.label}" + (f", where {theirs.why}" if theirs.why else ""), waiting
    if theirs is None:
        return f"alone compiled {own.behaviour.label}", waiting
    one, other = own.behaviour, theirs.behaviour
    if one.label != other.label:
        return f"compiled {one.label} where the others compiled {other.label}", waiting
    if one.status != other.status:
        return f"ended {one.label} as {one.status}, and the others as {other.status}", waiting
    if one.collectives != other.collectives:
        lists = (
            f"It runs {', '.join(one.collectives) or 'none'}; the others run {', '.join(other.collectives) or 'none'}."
        )
        return _collectives(one, other), f"{lists} Collectives that don't pair up hang the job."
    for (name, shape), (_, usual) in zip(one.inputs, other.inputs, strict=False):
        if shape != usual:
            return f"compiled {one.label} for {brief(name)} {shape}, and the others for {usual}", waiting
    if one.graph != other.graph or one.inputs != other.inputs:
        return f"traced another graph for {one.label}", "Its code took another path than theirs."
    return f"had a cache {one.cache or 'without a result'} in {one.label}, and the others a {other.cache}", waiting


def _collectives(one: Behaviour, other: Behaviour) -> str:
    if Counter(one.collectives) == Counter(other.collectives):
        return f"runs the collectives of {one.label} in another order"
    pairs = zip((*one.collectives, "nothing"), (*other.collectives, "nothing"), strict=False)
    own, usual = next(pair for pair in pairs if pair[0] != pair[1])
    return f"runs {own} in {one.label} where the others run {usual}"
