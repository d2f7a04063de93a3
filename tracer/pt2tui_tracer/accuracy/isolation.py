"""Runs a function on copies, and puts back all that the run could have changed for its caller."""

from __future__ import annotations

import copy
import functools
import inspect
import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FunctionType
from typing import Any

import torch
import torch._dynamo


class _Copying(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Lets `deepcopy` take tensors that are inside an autograd graph, and widens floats on request."""

    def __init__(self, fp64: bool) -> None:
        super().__init__()
        self._fp64 = fp64

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        # A Parameter copies itself by `clone`, and any other tensor by `__deepcopy__`.
        if func is not torch.Tensor.__deepcopy__ and func is not torch.Tensor.clone:
            return func(*args, **(kwargs or {}))
        tensor = args[0]
        source = tensor if tensor.is_leaf else tensor.detach()
        if self._fp64 and tensor.is_floating_point():
            copied = source.detach().to(torch.float64, copy=True).requires_grad_(tensor.requires_grad)
        else:
            copied = func(source, *args[1:], **(kwargs or {}))
        return copied if tensor.is_leaf else copied.requires_grad_().clone()


class Sandbox:
    """A call that can be made again and again from the same state.

    The function and its arguments are copied. A model that it reaches some other way (a closure, a global) can't be
    swapped for a copy, so for the length of a run the model's attributes are.
    """

    def __init__(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._call = _uncompiled(function), args, kwargs
        self._random_state = random_state()
        named = _named_values(self._call[0])
        self._modules = [value for value in named if isinstance(value, torch.nn.Module)]
        self._tensors = [value for value in named if isinstance(value, torch.Tensor) and not value.requires_grad]

    @contextmanager
    def fresh(self, *, fp64: bool = False, discover: bool = False) -> Iterator[tuple[Any, Any, Any]]:
        """Yields copies of the function, its args and its kwargs. `discover` also watches for other models."""
        memo: dict[int, Any] = {id(shared): shared for shared in (*self._modules, *self._tensors)}

        def lend_copy(module: Any) -> None:
            own = module.__dict__
            with _Copying(fp64):
                borrowed = copy.deepcopy({**own, "_compiled_call_impl": None}, memo)
            undo.callback(object.__setattr__, module, "__dict__", own)
            object.__setattr__(module, "__dict__", borrowed)

        def on_call(module: Any, _args: Any) -> None:
            if id(module) not in known:
                self._modules.append(module)
                memo[id(module)] = module
                lend_copy(module)
                known.update(map(id, memo.values()))

        with ExitStack() as undo:
            undo.callback(_set_random_state, random_state())
            for tensor in self._tensors:
                undo.callback(_restore, tensor, tensor.clone())
            for module in self._modules:
                lend_copy(module)
            with _Copying(fp64):
                call = copy.deepcopy(self._call, memo)
            if discover:
                known = set(map(id, memo.values()))
                undo.enter_context(torch.nn.modules.module.register_module_forward_pre_hook(on_call))
            _set_random_state(self._random_state)
            yield call


def _restore(tensor: Any, saved: Any) -> None:
    # Writing back an untouched tensor would spoil any backward pass that has saved it.
    if not torch.equal(tensor, saved):
        tensor.copy_(saved)


def _uncompiled(function: Any) -> Any:
    while True:
        if isinstance(function, torch._dynamo.OptimizedModule):
            function = function._orig_mod
        elif isinstance(function, FunctionType) and _is_dynamo_wrapper(function):
            function = function.__dict__["_torchdynamo_orig_callable"]
        else:
            return function


def _is_dynamo_wrapper(function: FunctionType) -> bool:
    """A decorator around a compiled function inherits Dynamo's attributes, but not its globals."""
    return "_torchdynamo_orig_callable" in function.__dict__ and function.__globals__ is vars(torch._dynamo.eval_frame)


def _named_values(function: Any) -> list[Any]:
    """What a plain function names in its closure and its globals, each once."""
    while isinstance(function, functools.partial):
        function = function.func
    if not isinstance(function, FunctionType):
        return []
    try:
        variables = inspect.getclosurevars(function)
    except ValueError:  # a closure variable that has no value yet
        return []
    values = map(_uncompiled, (*variables.nonlocals.values(), *variables.globals.values()))
    return list({id(value): value for value in values}.values())


def random_state() -> tuple[Any, ...]:
    numpy = sys.modules.get("numpy")
    devices = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    return [torch.get_rng_state(), *devices], random.getstate(), numpy and numpy.random.get_state()


def _set_random_state(state: tuple[Any, ...]) -> None:
    (host, *devices), python, numpy = state
    torch.set_rng_state(host)
    if devices:
        torch.cuda.set_rng_state_all(devices)
    random.setstate(python)
    if numpy:
        sys.modules["numpy"].random.set_state(numpy)


@contextmanager
def without_compiling() -> Iterator[None]:
    """Functions that the caller has compiled run eager, and their caches stay as they are."""
    stance = getattr(torch.compiler, "set_stance", None)  # torch 2.6 and later
    with stance("force_eager") if stance else torch._dynamo.config.patch(disable=True):
        yield


@contextmanager
def compiled_apart(function: Callable[..., Any], backend: str, options: dict[str, Any] | None) -> Iterator[Any]:
    """The function compiled so that the caller's own compiles never notice.

    Dynamo keeps its cache on code objects, so this compiles a copy of the code. After a graph break it also compiles
    the functions that were called; their new entries are dropped at the end.
    """

    def model(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    source: Any = function if isinstance(function, FunctionType) else model
    twin = FunctionType(source.__code__.replace(), source.__globals__, None, source.__defaults__, source.__closure__)
    twin.__kwdefaults__ = source.__kwdefaults__
    apart = {"isolate_recompiles": True} if "isolate_recompiles" in inspect.signature(torch.compile).parameters else {}
    cached = _cached_code()
    with ExitStack() as undo:
        if profile := sys.modules.get("torch._dynamo.pgo"):
            # The sizes that each function has seen, by its name, which decide what turns dynamic.
            seen = profile.get_code_state()
            undo.callback(seen.update, copy.deepcopy(seen))
            undo.callback(seen.clear)
        try:
            yield torch.compile(twin, backend=backend, dynamic=False, options=options, **apart)
        finally:
            for key, code in _cached_code().items():
                if key not in cached:
                    torch._C._dynamo.eval_frame.reset_code(code)


def _cached_code() -> dict[int, Any]:
    codes = (reference() for reference in torch._dynamo.convert_frame.input_codes.seen)
    entries = torch._C._dynamo.eval_frame._debug_get_cache_entry_list
    return {id(code): code for code in codes if code and entries(code)}
