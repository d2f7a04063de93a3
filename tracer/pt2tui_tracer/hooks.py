"""Ways into torch that wait for the program's own imports, and are undone when tracing stops."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from pt2tui_tracer.safety import guard

_waiting: dict[str, list[Callable[[Any], object]]] = {}
_undo: list[Callable[[], object]] = []
_ABSENT = object()


def when_imported(name: str, callback: Callable[[Any], object]) -> None:
    """Calls `callback(module)`, under a guard, now if the module is loaded and else as soon as it is."""
    module = sys.modules.get(name)
    if module is not None:
        _call(name, callback, module)
        return
    _waiting.setdefault(name, []).append(callback)
    if FINDER not in sys.meta_path:
        sys.meta_path.insert(0, FINDER)


def patch(owner: object, name: str, replacement: object) -> None:
    """Sets an attribute until tracing stops. One that someone else has replaced meanwhile is left to them."""
    own = getattr(owner, "__dict__", {})
    # A class's own entry keeps its staticmethod; a slot such as `__code__` is in no dict.
    original = own.get(name, _ABSENT)
    is_slot = original is _ABSENT and hasattr(getattr(type(owner), name, None), "__set__")
    if is_slot:
        original = getattr(owner, name)
    setattr(owner, name, replacement)

    def restore() -> None:
        if (getattr(owner, name) if is_slot else own.get(name)) is not replacement:
            return
        if original is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, original)

    on_stop(restore)


def on_stop(callback: Callable[[], object]) -> None:
    """Calls `callback` when the last log is about to close, latest first. It may still emit records."""
    _undo.append(callback)


def undo_all() -> None:
    _waiting.clear()
    if FINDER in sys.meta_path:
        sys.meta_path.remove(FINDER)
    while _undo:
        with guard("undo a change to torch"):
            _undo.pop()()


def _call(name: str, callback: Callable[[Any], object], module: ModuleType) -> None:
    with guard(f"attach to {name}, so the log will lack some records"):
        callback(module)


class _Finder:
    """Finds nothing itself: it asks the other finders, and notes when their module has run."""

    def __init__(self) -> None:
        self._asking: set[str] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _waiting or name in self._asking:
            return None
        # Another hook of this kind would ask us in turn, for ever.
        self._asking.add(name)
        try:
            specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if hasattr(finder, "find_spec"))
            spec = next(filter(None, specs), None)
        finally:
            self._asking.discard(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for a module's loader only until the module starts to run."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        name = self._spec.name
        for callback in _waiting.pop(name, ()):
            _call(name, callback, sys.modules.get(name, module))


FINDER = _Finder()
