"""The dims that were asked to be dynamic and that an ONNX model fixes. torch says nothing about them."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Iterator, Mapping
from typing import Any


def static_dims(model: Any, args: Any, kwargs: Any, shapes: Any, program: Any) -> list[dict[str, Any]]:
    torch, exported = sys.modules["torch"], program.exported_program
    if exported is None or isinstance(model, torch.export.ExportedProgram):
        return []
    bound = inspect.signature(getattr(model, "forward", model)).bind(*args, **(kwargs or {}))
    named = {**bound.arguments, **bound.kwargs}
    by_name = shapes if isinstance(shapes, Mapping) else dict(zip(named, shapes, strict=False))
    # The program's inputs are the tensors and symbolic ints among the leaves, in the program's own order.
    leaves = exported._get_flat_args_with_check(args, kwargs or {})[0]
    specs = [spec for spec in exported.graph_signature.input_specs if spec.kind.name == "USER_INPUT"]
    kept = [leaf for leaf, spec in zip(leaves, specs, strict=False) if type(spec.arg).__name__ != "ConstantArgument"]
    onnx_shapes = {id(leaf): value.shape for leaf, value in zip(kept, program.model.graph.inputs, strict=False)}
    return [
        {"input": path, "dim": dim, "size": shape[dim], "name": getattr(wish, "__name__", None)}
        for name, value in named.items()
        for path, tensor, dim, wish in _wishes(name, value, by_name.get(name))
        if (shape := onnx_shapes.get(id(tensor))) is not None and isinstance(shape[dim], int)
    ]


def _wishes(path: str, value: Any, spec: Any) -> Iterator[tuple[str, Any, int, Any]]:
    if not isinstance(spec, Mapping | list | tuple):
        return
    entries = spec.items() if isinstance(spec, Mapping) else enumerate(spec)
    if isinstance(value, sys.modules["torch"].Tensor):
        yield from ((path, value, dim, wish) for dim, wish in entries if _must_be_dynamic(wish))
    elif isinstance(value, Mapping | list | tuple):
        for key, inner in entries:
            yield from _wishes(f"{path}[{key!r}]", value[key], inner)


def _must_be_dynamic(wish: Any) -> bool:
    """`Dim.AUTO` leaves the choice to torch."""
    hint = getattr(getattr(wish, "type", wish), "name", None)
    return wish is not None and not isinstance(wish, int) and hint not in ("AUTO", "STATIC")
