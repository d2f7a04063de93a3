"""Recompiles that come from tensors and from global state."""

import contextlib
import functools

import torch
from torch import nn
from torch.nn.functional import pad

compiled = functools.partial(torch.compile, backend="eager")


def _double(x):
    return x * 2


def first_new_size(fixed):
    double = compiled(_double)
    for rows in (4, 6, 9):
        x = torch.ones(rows, 3)
        if fixed:
            torch._dynamo.maybe_mark_dynamic(x, 0)
        double(x)  # here


def static_sizes(fixed):
    double = compiled(_double, dynamic=None if fixed else False)
    for rows in (4, 5, 6, 7):
        x = torch.ones(rows, 3)
        if fixed:
            torch._dynamo.maybe_mark_dynamic(x, 0)
        double(x)  # here


def unrolled_loop(fixed):
    def cell(state, frame):
        return (state + frame).tanh()

    def scan(frames, cell):
        state = torch.zeros(3)
        for index in range(frames.shape[0]):  # here
            state = cell(state, frames[index])
        return state

    for length in (3, 4, 5, 6):
        frames = torch.ones(length, 3)
        scan(frames, compiled(cell)) if fixed else compiled(scan)(frames, cell)


def pinned_and_padded(fixed):
    @compiled
    def total(frames):
        return sum(frames.unbind(0))  # here

    for length in (3, 4, 5, 6):
        frames = torch.ones(length, 3)
        total(pad(frames, (0, 0, 0, 8 - length)) if fixed else frames)


def size_one(fixed):
    double = compiled(_double, dynamic=True)
    for rows in (4, 1):
        x = torch.ones(rows, 3)
        double(pad(x, (0, 0, 0, max(0, 2 - rows))) if fixed else x)  # here


def size_branch(fixed):
    def shrink(x):
        if x.size(0) > 8:  # here
            return x * 0.5
        return x + 1

    halve, bump = compiled(lambda x: x * 0.5, dynamic=True), compiled(lambda x: x + 1, dynamic=True)
    for rows in (4, 20):
        x = torch.ones(rows, 3)
        (halve if rows > 8 else bump)(x) if fixed else compiled(shrink, dynamic=True)(x)


def equal_sizes(fixed):
    double = compiled(_double, dynamic=True)
    for shape in [(4, 6), (4, 4)] if fixed else [(4, 4), (4, 6)]:
        double(torch.ones(shape))  # here


def parameter_sizes(fixed):
    with torch._dynamo.config.patch(force_parameter_static_shapes=not fixed):
        double = compiled(_double, dynamic=True)
        for width in (4, 5, 6):
            double(nn.Parameter(torch.ones(width)))  # here


def strides(fixed):
    double = compiled(_double)
    for x in (torch.ones(4, 4), torch.ones(4, 4).t()):
        double(x.contiguous() if fixed else x)  # here


def dtypes(fixed):
    double = compiled(_double)
    for x in (torch.ones(4), torch.ones(4, dtype=torch.bfloat16)):
        double(x.to(torch.float32) if fixed else x)  # here


def devices(fixed):
    double = compiled(_double)
    for x in (torch.ones(4, device="meta"), torch.ones(4)):
        double(x.to("meta") if fixed else x)  # here


def ranks(fixed):
    double = compiled(_double)
    for x in (torch.ones(6, 4), torch.ones(2, 3, 4)):
        double(x.reshape(-1, 4) if fixed else x)  # here


def requires_grad(fixed):
    double = compiled(_double)
    for x in (torch.ones(4), torch.ones(4, requires_grad=True)):
        double(x.detach() if fixed else x)  # here


def inference_tensor(fixed):
    double = compiled(_double)
    with torch.inference_mode():
        made_in_inference = torch.ones(4)
    for x in (torch.ones(4), made_in_inference):
        double(x.clone() if fixed else x)  # here


def aliases(fixed):
    add = compiled(lambda left, right: left + right)
    x = torch.ones(4)
    add(x, torch.ones(4))
    add(x, x.clone() if fixed else x)  # here


def grad_mode(fixed):
    double = compiled(_double)
    for enabled in (True, False):
        with torch.set_grad_enabled(enabled or fixed):
            double(torch.ones(4))  # here


def autocast(fixed):
    double = compiled(_double)
    for enabled in (False, True):
        with torch.autocast("cpu") if enabled or fixed else contextlib.nullcontext():
            double(torch.ones(4))  # here


def default_dtype(fixed):
    double, x = compiled(_double), torch.ones(4)
    try:
        if fixed:
            torch.set_default_dtype(torch.float64)
        double(x)
        torch.set_default_dtype(torch.float64)
        double(x)  # here
    finally:
        torch.set_default_dtype(torch.float32)


def mode_mix(fixed):
    double = compiled(_double, dynamic=True)
    with torch._dynamo.config.patch(recompile_limit=9 if fixed else 8):
        for shape in [(4,), (4, 5), (4, 5, 6)]:
            for mode in (contextlib.nullcontext(), torch.no_grad(), torch.autocast("cpu")):
                with mode:
                    double(torch.ones(shape))  # here


def train_then_eval():
    model = compiled(nn.Sequential(nn.Linear(4, 4), nn.Dropout()))
    for rows in (4, 4, 6, 7):
        model(torch.ones(rows, 4)).sum().backward()
    with torch.no_grad():
        model.eval()(torch.ones(5, 4))


def one_cause_in_many_layers():
    @compiled
    def attend(cache):
        return sum(layer["keys"].sum() for layer in cache)

    for length in (4, 6):
        attend([{"keys": torch.ones(2, length)} for _ in range(12)])  # here


def all_sizes_dynamic(fixed):
    double = compiled(_double, dynamic=fixed or None)
    for rows in (4, 6):
        double(torch.ones(rows, 3))  # here


def first_size_one(fixed):
    double = compiled(_double, dynamic=True)
    for rows in (1, 4):
        x = torch.ones(rows, 3)
        double(pad(x, (0, 0, 0, max(0, 2 - rows))) if fixed else x)  # here


def compiled_autograd():
    with torch._dynamo.config.patch(compiled_autograd=True):
        backward = compiled(lambda loss: loss.backward())  # here
        for function in (torch.sin, torch.exp):
            backward(function(torch.ones(4, requires_grad=True)).sum())
