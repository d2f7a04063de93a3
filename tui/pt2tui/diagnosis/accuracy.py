"""Accuracy checks that failed, raised, or passed for the wrong reason."""

from collections.abc import Iterator

from pt2tui.diagnosis.finding import Finding
from pt2tui.model.comparisons import Comparison
from pt2tui.model.failures import chain_text
from pt2tui.model.process import Process

_OUTCOMES = {
    "failed": ("accuracy_mismatch", "The results differ."),
    "broadcast": ("accuracy_mismatch", "It passed only because the shapes broadcast against each other."),
    "error": ("accuracy_error", "The comparison itself raised."),
    "swallowed": ("accuracy_error", "The compiled model crashed, and same_two_models reported that as a pass."),
}


def accuracy_findings(process: Process) -> Iterator[Finding]:
    return (_finding(check) for check in list(process.comparisons.items) if check.status != "passed")


def _finding(check: Comparison) -> Finding:
    kind, what = _OUTCOMES[check.status]
    stage = check.first_bad_stage
    chain = check.chain or (stage.chain if stage else ())
    if stage:
        what = f"The first backend that does not match eager is {stage.backend}."
    facts = [f"{name}: {value}." for name, value in check.facts()]
    path = check.difference.path if check.difference else ""
    return Finding(
        kind=kind,
        severity="warning" if check.status == "broadcast" else "error",
        title=check.label,
        detail=" ".join([what, *(raised.headline.rstrip(".") + "." for raised in chain[:1]), *facts]),
        fix=_fix(check),
        quote=chain_text(chain) or None,
        location=check.location,
        stack=check.stack,
        cause=f"{check.location and check.location.place} {check.status} {path}",
        evidence=tuple(check.records),
    )


def _fix(check: Comparison) -> str | None:
    # `compare` leaves this note only after it has run Inductor with the option and seen it match.
    if "emulate_precision_casts" in (check.note or ""):
        return 'Compile with options={"emulate_precision_casts": True}.'
    return None
