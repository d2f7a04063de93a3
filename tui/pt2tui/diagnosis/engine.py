"""Runs every diagnosis over a run, and again only over the processes that have changed."""

from collections.abc import Callable, Iterable

from pt2tui.diagnosis.finding import Finding, worst_first
from pt2tui.model.process import Process
from pt2tui.model.run import Run

_DIAGNOSES: tuple[Callable[[Process], Iterable[Finding]], ...] = ()


class Diagnosis:
    def __init__(self, run: Run) -> None:
        self._run = run

    def findings(self) -> tuple[Finding, ...]:
        found = [finding for process in self._run.processes for diagnose in _DIAGNOSES for finding in diagnose(process)]
        return tuple(sorted(found, key=worst_first))
