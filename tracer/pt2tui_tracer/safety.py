"""Keeps the tracer's own faults, and its own frames, away from the job."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
import traceback
from collections.abc import Callable
from types import TracebackType
from typing import Any, TypeVar

T = TypeVar("T")

_warned: set[str] = set()


def warn_once(topic: str, message: str) -> None:
    """Prints to stderr, because `warnings.warn` raises under `-W error`."""
    if topic in _warned:
        return
    _warned.add(topic)
    # With stderr closed or on the same full disk, there is nowhere left to say it.
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(f"pt2tui: warning: {message}. The job goes on.\n")
        sys.stderr.flush()


class guard:
    """Around the tracer's own work, as `with guard("record x"):` or `@guard("record x")`.

    An exception inside becomes one warning for each `task`, and a decorated function then returns None.
    Dynamo is off inside, so that it never takes our frames for the program's.
    """

    def __init__(self, task: str) -> None:
        self._task = task
        self._set_callback: Callable[[Any], Any] | None = None
        self._callback: Any = None

    def __enter__(self) -> None:
        self._set_callback = _dynamo_switch()
        if self._set_callback:
            self._callback = self._set_callback(None)

    def __exit__(self, kind: object, error: BaseException | None, trail: TracebackType | None) -> bool:
        try:
            if isinstance(error, Exception):
                warn_once(self._task, f"could not {self._task} ({_describe(error)})")
            return isinstance(error, Exception)
        finally:
            if self._set_callback:
                self._set_callback(self._callback)

    def __call__(self, function: Callable[..., T]) -> Callable[..., T | None]:
        @functools.wraps(function)
        def guarded(*args: Any, **kwargs: Any) -> T | None:
            with guard(self._task):
                return function(*args, **kwargs)
            return None

        return guarded


def _dynamo_switch() -> Any:
    """What `torch._dynamo.disable` uses underneath; None until torch is loaded."""
    native = getattr(sys.modules.get("torch._C"), "_dynamo", None)
    return getattr(getattr(native, "eval_frame", None), "set_eval_frame", None)


def _describe(error: Exception) -> str:
    summary = " ".join("".join(traceback.format_exception_only(type(error), error)).split())[:300]
    places = [
        f" at {os.path.basename(frame.f_code.co_filename)}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    return summary + "".join(places[-1:])
