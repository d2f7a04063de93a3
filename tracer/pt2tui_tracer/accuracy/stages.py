"""Runs a function eager and under each backend, and judges each backend against eager."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch.utils import _pytree

from pt2tui_tracer.accuracy.isolation import Sandbox, compiled_apart, random_state, without_compiling
from pt2tui_tracer.accuracy.measure import difference, is_numeric

Leaves = dict[str, Any]  # by path

_TOLERANCES = {"float64": 1e-7, "complex128": 1e-7, "float16": 1e-3, "bfloat16": 1e-2}
_DEFAULT_TOLERANCE = 1e-4  # that of torch's `same`
_RMSE_FACTOR = 3  # how much further from fp64 than eager a backend may be; `same` allows 2 or 3
_SCALARS = (bool, int, float, complex, str, bytes, torch.dtype, torch.device, type(None))


class Verdict(NamedTuple):
    matches: bool
    difference: dict[str, Any] | None = None  # at the worst leaf
    exception: Exception | None = None


class Judge:
    """Holds the results of eager and, where one can be had, of fp64."""

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._sandbox = Sandbox(function, args, kwargs)
        self._exact: Leaves = {}
        self.why_no_fp64: str | None = None
        with without_compiling():
            with self._sandbox.fresh(discover=True) as call:
                before = random_state()[0]
                self._eager = _run(*call)
                is_random = not all(map(torch.equal, before, random_state()[0]))
            if is_random:
                self.why_no_fp64 = "it draws random numbers, which are others in fp64"
                return
            try:
                with self._sandbox.fresh(fp64=True) as call:
                    self._exact = _run(*call)
            except Exception as error:
                first_line = str(error).strip().partition("\n")[0]
                self.why_no_fp64 = f"in fp64 it raised {type(error).__name__}: {first_line}"

    def verdict(self, backend: str, **settings: Any) -> Verdict:
        # Inductor has a random generator of its own unless it is told to use eager's.
        options = {"fallback_random": True, **settings} if backend == "inductor" else None
        with self._sandbox.fresh() as (function, args, kwargs), compiled_apart(function, backend, options) as compiled:
            try:
                results = _run(compiled, args, kwargs)
            except Exception as error:
                return Verdict(matches=False, exception=error)
        verdicts = [self._leaf_verdict(path, results) for path in {**self._eager, **results}]
        return max(verdicts, key=_badness, default=Verdict(matches=True))

    def _leaf_verdict(self, path: str, results: Leaves) -> Verdict:
        expected, actual = self._eager.get(path), results.get(path)
        tolerance = tolerance_for(expected)
        found = difference(
            expected, actual, atol=tolerance, rtol=tolerance, equal_nan=True, fp64=self._exact.get(path), path=path
        )
        if "differing" not in found:
            numeric = is_numeric(expected) or is_numeric(actual)
            return Verdict(found["expected"] == found["actual"] and (numeric or bool(expected == actual)), found)
        # Rounding differently is no fault when the result is about as near to the truth as eager's.
        eager_rmse, rmse = found.get("expected_rmse"), found.get("actual_rmse")
        as_good = bool(tolerance) and eager_rmse is not None and rmse is not None and rmse <= _RMSE_FACTOR * eager_rmse
        same_type = found["expected"].get("dtype") == found["actual"].get("dtype")
        return Verdict(same_type and (not found["differing"] or as_good), found)


def tolerance_for(value: Any) -> float:
    dtype = str(getattr(value, "dtype", "float32")).removeprefix("torch.")
    return _TOLERANCES.get(dtype, _DEFAULT_TOLERANCE) if "float" in dtype or "complex" in dtype else 0.0


def largest_error(found: dict[str, Any] | None, which: str = "max_abs") -> float | None:
    """None where the values could not be subtracted."""
    if not found or which not in found:
        return None
    error: float | None = found[which]["error"]
    return math.inf if error is None else error


def _badness(verdict: Verdict) -> tuple[bool, float]:
    error = largest_error(verdict.difference)
    return not verdict.matches, (-1.0 if verdict.matches else math.inf) if error is None else error


def _run(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Leaves:
    """The outputs, then the input tensors, which the function may have written to."""
    leaves = dict(_leaves(function(*args, **kwargs), "", ()))
    for name, inputs in (("args", args), ("kwargs", kwargs)):
        leaves |= {path: leaf for path, leaf in _leaves(inputs, name, ()) if isinstance(leaf, torch.Tensor)}
    return {path: leaf.detach().clone() if isinstance(leaf, torch.Tensor) else leaf for path, leaf in leaves.items()}


def _leaves(value: Any, path: str, above: tuple[int, ...]) -> Iterator[tuple[str, Any]]:
    if is_numeric(value) or isinstance(value, _SCALARS):
        yield path, value
    elif id(value) not in above:
        for step, child in _children(value):
            yield from _leaves(child, path + step, (*above, id(value)))


def _children(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, Mapping):
        return [(f"[{key!r}]", child) for key, child in value.items()]
    if isinstance(value, list | tuple):
        return [(f"[{position}]", child) for position, child in enumerate(value)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(f".{field.name}", getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    if type(value) in _pytree.SUPPORTED_NODES:
        return [(f"[{position}]", child) for position, child in enumerate(_pytree.tree_leaves(value))]
    if callable(value):
        return []
    return [(f".{name}", child) for name, child in getattr(value, "__dict__", {}).items() if not name.startswith("_")]
