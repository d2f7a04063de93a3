import contextlib

import torch
from torch import nn
from torch.export import Dim

from tests.rules import proofs
from tests.rules.proofs import compiled, exported, proves


@proves("size_from_tensor")
def pinned_dim(fixed):
    @compiled
    def add_bias(x):
        return x + torch.zeros(x.size(0) if fixed else 5)  # here

    x = torch.rand(5)
    torch._dynamo.mark_dynamic(x, 0)
    return add_bias(x)


@proves("allow_static_size")
def pinned_dim_allowed(fixed):
    x = torch.rand(5)
    (torch._dynamo.maybe_mark_dynamic if fixed else torch._dynamo.mark_dynamic)(x, 0)
    return compiled(lambda x: x + torch.zeros(5))(x)  # here


class _Fold(nn.Module):
    def __init__(self, fixed):
        super().__init__()
        self.fixed = fixed

    def forward(self, x):
        return x.reshape(x.size(0) if self.fixed else 6, 2, 2)  # here


@proves("size_from_tensor")
def export_pinned(fixed):
    return exported(_Fold(fixed), torch.rand(6, 4), dynamic_shapes=({0: Dim("batch")},), strict=False)


@proves("size_from_tensor")
def export_pinned_strict(fixed):
    return exported(_Fold(fixed), torch.rand(6, 4), dynamic_shapes=({0: Dim("batch")},), strict=True)


def export_pinned_and_caught():
    with contextlib.suppress(Exception):
        export_pinned(False)


@proves("dim_auto")
def export_pinned_with_auto(fixed):
    return exported(_Fold(False), torch.rand(6, 4), dynamic_shapes=({0: Dim.AUTO if fixed else Dim("batch")},))


class _Short(nn.Module):
    def forward(self, x):
        if x.size(0) <= 16:  # here
            return x * 2
        return x + 1


@proves("narrow_dim")
def export_range(fixed):
    return exported(_Short(), torch.rand(6), dynamic_shapes=({0: Dim("length", max=16 if fixed else 64)},))


class _Summing(nn.Module):
    def __init__(self, fixed):
        super().__init__()
        self.fixed = fixed

    def forward(self, x):
        return x.sum(0) if self.fixed else sum(x[row] for row in range(x.size(0)))  # here


@proves("no_loop_over_the_size")
def loop_over_the_size(fixed):
    return exported(_Summing(fixed), torch.rand(6, 4), dynamic_shapes=({0: Dim("length")},))


@proves("larger_example")
def example_of_one(fixed):
    model, x = nn.Tanh(), torch.rand(1, 4)
    if proofs.is_reference:
        return model(x)
    example = torch.ones(2, 4) if fixed else x
    return torch.export.export(model, (example,), dynamic_shapes=({0: Dim("batch")},)).module()(x)  # here


class _Pairs(nn.Module):
    def forward(self, x):
        return x.view(-1, 2)


def needs_an_even_size():
    exported(_Pairs(), torch.rand(6), dynamic_shapes=({0: Dim("length", max=64)},))


class _Adding(nn.Module):
    def forward(self, x, y):
        return x + y  # here


@proves("other_tensor_is_static")
def one_of_two_inputs_is_declared(fixed):
    batch = {0: Dim("batch")}
    return exported(_Adding(), torch.rand(3), torch.rand(3), dynamic_shapes=(batch, batch if fixed else None))


@proves("same_dim")
def two_dims_for_one_size(fixed):
    batch = {0: Dim("batch")}
    shapes = (batch, batch if fixed else {0: Dim("rows")})
    return exported(_Adding(), torch.rand(3), torch.rand(3), dynamic_shapes=shapes)


class _Windows(nn.Module):
    def forward(self, x):
        return nn.functional.pad(x, (0, (4 - x.size(0) % 4) % 4)).view(-1, 4)  # here


@proves("dim_dynamic")
def padding_to_a_multiple(fixed):
    shapes = ({0: Dim.DYNAMIC if fixed else Dim("length")},)
    if proofs.is_reference:
        return _Windows()(torch.ones(13))
    return torch.export.export(_Windows(), (torch.ones(6),), dynamic_shapes=shapes).module()(torch.ones(13))


class _Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRU(4, 4, batch_first=True)

    def forward(self, x):
        return self.cell(x)[0]  # here


def the_length_of_a_sequence():
    exported(_Recurrent(), torch.ones(2, 5, 4), dynamic_shapes=({1: Dim("length")},))


class _Scaled(nn.Module):
    def __init__(self, fixed):
        super().__init__()
        self.fixed = fixed

    def forward(self, x):
        return x / (x.size(0) if self.fixed else float(x.size(0)))  # here


@proves("size_from_tensor")
def a_size_through_float(fixed):
    return exported(_Scaled(fixed), torch.rand(6), dynamic_shapes=({0: Dim("batch")},))
