"""Compiles and exports that fail."""

import contextlib
import functools

import torch
from torch import nn
from torch.export import Dim, draft_export, export

compiled = functools.partial(torch.compile, backend="eager")


def pinned_dim(fixed):
    @compiled
    def add_bias(x):
        return x + torch.zeros(x.size(0) if fixed else 5)  # here

    x = torch.ones(5)
    torch._dynamo.mark_dynamic(x, 0)
    add_bias(x)


def pinned_dim_allowed(fixed):
    x = torch.ones(5)
    (torch._dynamo.maybe_mark_dynamic if fixed else torch._dynamo.mark_dynamic)(x, 0)
    compiled(lambda x: x + torch.zeros(5))(x)  # here


class _Fold(nn.Module):
    def __init__(self, fixed):
        super().__init__()
        self.fixed = fixed

    def forward(self, x):
        return x.reshape(x.size(0) if self.fixed else 6, 2, 2)  # here


def export_pinned(fixed):
    export(_Fold(fixed), (torch.ones(6, 4),), dynamic_shapes=({0: Dim("batch")},), strict=False)


def export_pinned_strict(fixed):
    export(_Fold(fixed), (torch.ones(6, 4),), dynamic_shapes=({0: Dim("batch")},), strict=True)


def export_pinned_and_caught():
    with contextlib.suppress(Exception):
        export_pinned(False)


def export_pinned_with_auto(fixed):
    export(_Fold(False), (torch.ones(6, 4),), dynamic_shapes=({0: Dim.AUTO if fixed else Dim("batch")},))


class _Short(nn.Module):
    def forward(self, x):
        if x.size(0) <= 16:  # here
            return x * 2
        return x + 1


def export_range(fixed):
    export(_Short(), (torch.ones(6),), dynamic_shapes=({0: Dim("length", max=16 if fixed else 64)},))


class _Pick(nn.Module):
    def __init__(self, fix=None):
        super().__init__()
        self.fix = fix

    def forward(self, x, n):
        count = n.item()
        if self.fix == "cond":
            return torch.cond(n > 3, lambda x: x + 1, lambda x: x - 1, (x,))
        if self.fix == "check":
            torch._check(count > 3)
        if count > 3:  # here
            return x + 1
        return x - 1


def export_branch(fixed):
    export(_Pick(fixed and "cond"), (torch.ones(4), torch.tensor(5)), strict=False)


def export_branch_strict(fixed):
    export(_Pick(fixed and "check"), (torch.ones(4), torch.tensor(5)), strict=True)


def draft_branch(fixed):
    draft_export(_Pick(fixed and "check"), (torch.ones(4), torch.tensor(5)))


def draft_pinned(fixed):
    draft_export(_Fold(fixed), (torch.ones(6, 4),), dynamic_shapes=({0: Dim("batch")},))


def fullgraph_branch(fixed):
    @compiled(fullgraph=True)
    def clip(x):
        if fixed:
            return torch.where(x.sum() > 1, x / 2, x)
        return x / 2 if x.sum() > 1 else x  # here

    clip(torch.ones(4))


def fullgraph_print(fixed):
    @compiled(fullgraph=True)
    def step(x):
        if not (fixed and torch.compiler.is_compiling()):
            print("stepping")  # here
        return x * 2

    step(torch.ones(4))


def _operator(name, fake):
    operator = torch.library.custom_op(f"scenario::{name}", mutates_args=(), schema="(Tensor x) -> Tensor")(
        lambda x: x * 2
    )
    if fake:
        operator.register_fake(fake)

    class Uses(nn.Module):
        def forward(self, x):
            return operator(x) + 1  # here

    return Uses()


def draft_missing_fake(fixed):
    draft_export(_operator(f"missing_{fixed}", torch.empty_like if fixed else None), (torch.ones(4),))


def draft_wrong_fake(fixed):
    fake = torch.empty_like if fixed else lambda x: x.new_empty(x.shape, dtype=torch.int32)
    draft_export(_operator(f"wrong_{fixed}", fake), (torch.ones(4),))


def wrong_shapes():
    @compiled
    def project(x, weight):
        return x @ weight  # here

    project(torch.ones(2, 3), torch.ones(4, 5))


def _failing_backend(graph, inputs):
    try:
        {}["kernel"]  # here
    except KeyError as error:
        raise RuntimeError("no kernel for this graph") from error


def backend_error():
    torch.compile(lambda x: x * 2, backend=_failing_backend)(torch.ones(4))


def suppressed_backend_error():
    with torch._dynamo.config.patch(suppress_errors=True):
        backend_error()


class _Broken(nn.Module):
    def forward(self, x):
        raise ValueError("this model cannot run")  # here


def export_error():
    export(_Broken(), (torch.ones(4),), strict=False)


def harmless_specialization():
    compiled(lambda x: x @ torch.ones(3, 2), dynamic=True)(torch.ones(5, 3))
