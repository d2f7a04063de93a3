"""One finding for each cause, however many functions, processes and ranks it struck."""

from collections.abc import Iterable, Sequence

from pt2tui.diagnosis.finding import Finding, worst_first

# Where one of these names a line, that the line also pins a size is no news.
_EXPLAIN_A_PIN = ("recompile", "recompile_limit", "constraint_violation", "onnx_static_dim")


def within_a_process(findings: Sequence[Finding]) -> list[Finding]:
    explained = {f.location.place for f in findings if f.kind in _EXPLAIN_A_PIN and f.location}
    kept = (f for f in findings if f.kind != "specialization" or not f.location or f.location.place not in explained)
    return [_joined(same, [same]) for same in _by_key(kept)]


def across_processes(found: Sequence[tuple[int | None, list[Finding]]]) -> list[Finding]:
    ranked = (
        finding if rank is None else finding.but(ranks=(rank,)) for rank, findings in found for finding in findings
    )
    joined = []
    for same in _by_key(ranked):
        by_rank: dict[tuple[int, ...], list[Finding]] = {}
        for finding in same:
            by_rank.setdefault(finding.ranks, []).append(finding)
        joined.append(_joined(same, list(by_rank.values())))
    return joined


def _by_key(findings: Iterable[Finding]) -> Iterable[list[Finding]]:
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        groups.setdefault(finding.key, []).append(finding)
    return groups.values()


def _joined(same: list[Finding], side_by_side: list[list[Finding]]) -> Finding:
    """Ranks work at the same time, so the count and the cost are those of the rank that was struck hardest."""
    if len(same) == 1:
        return same[0]
    seconds = max(sum(finding.seconds or 0.0 for finding in each) for each in side_by_side)
    return min(same, key=lambda finding: worst_first(finding)[:2]).but(
        count=max(sum(finding.count for finding in each) for each in side_by_side),
        seconds=seconds or None,
        ranks=tuple(sorted({rank for finding in same for rank in finding.ranks})),
        compile_ids=tuple(dict.fromkeys(id for finding in same for id in finding.compile_ids)),
        compiles=tuple(dict.fromkeys(compile for finding in same for compile in finding.compiles)),
        evidence=tuple(dict.fromkeys(record for finding in same for record in finding.evidence)),
    )
