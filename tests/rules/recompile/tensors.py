"""Recompiles that come from tensors and from global state."""

import contextlib
import runpy
from pathlib import Path

import torch
from torch import nn
from torch.nn.functional import pad

from tests.rules.proofs import compiled, proves


def _double(x):
    return x * 2


def _marked(x, fixed):
    if fixed:
        torch._dynamo.maybe_mark_dynamic(x, 0)
    return x


@proves("mark_dynamic_unnamed")
def first_new_size(fixed):
    double = compiled(_double)
    return [double(_marked(torch.rand(rows, 3), fixed)) for rows in (4, 6, 9)]  # here


@proves("mark_dynamic")
def a_size_in_a_dict(fixed):
    double, results = compiled(lambda inputs: inputs["ids"] * 2), []
    for length in (4, 6):
        batch = {"ids": torch.rand(3, length)}
        if fixed:
            torch._dynamo.maybe_mark_dynamic(batch["ids"], 1)
        results.append(double(batch))  # here
    return results


@proves("mark_dynamic")
def one_input_in_many_frames(fixed):
    def block(hidden):
        hidden = hidden.flatten().sin()
        torch._dynamo.graph_break()
        return hidden.cos()

    model, results = compiled(lambda ids: block(ids * 2) + 1), []
    for length in (8, 5):
        tokens = torch.rand(length, 2)
        if fixed:
            torch._dynamo.maybe_mark_dynamic(tokens, 0)
        results.append(model(tokens))  # here
    return results


def _as_a_library(source, folder):
    """A function from a file in site-packages."""
    path = Path(folder, "site-packages/training/loop.py")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(source)
    return runpy.run_path(str(path))["fit"]


@proves("dynamic_sources")
def a_library_makes_the_call(fixed):
    fit = _as_a_library("def fit(model, batches):\n    return [model(batch) for batch in batches]  # here\n", ".")
    with torch.compiler.config.patch(dynamic_sources="L['x']:0" if fixed else ""):
        return fit(compiled(_double), [torch.rand(rows, 3) for rows in (4, 6)])


@proves("automatic_dynamic")
def automatic_dynamic_is_off(fixed):
    with torch._dynamo.config.patch(automatic_dynamic_shapes=fixed):
        double = compiled(_double)
        return [double(torch.rand(rows, 3)) for rows in (4, 5, 6, 7)]  # here


for _name, _type in (("with_int", "int"), ("with_symint", "SymInt")):
    _define = torch.library.custom_op(
        f"scenario::{_name}", mutates_args=(), schema=f"(Tensor x, {_type} rows) -> Tensor"
    )
    _define(lambda x, rows: x.new_ones(rows)).register_fake(lambda x, rows: x.new_empty(rows))


@proves("symint_in_schema")
def custom_op_with_an_int(fixed):
    @compiled(dynamic=True)
    def weigh(x):
        if fixed:
            return torch.ops.scenario.with_symint(x, x.size(0)) * x
        return torch.ops.scenario.with_int(x, x.size(0)) * x  # here

    return [weigh(torch.rand(rows)) for rows in (4, 5, 6)]


class _Table(nn.Module):
    def forward(self, x):
        return x + self.table.sum()


@proves("dynamic_parameters")
def a_tensor_that_a_module_holds(fixed):
    module, results = _Table(), []
    with torch._dynamo.config.patch(force_parameter_static_shapes=not fixed):
        for rows in (4, 5, 6, 7):
            module.register_buffer("table", torch.rand(rows))
            results.append(compiled(module)(torch.ones(3)))  # here
    return results


@proves("no_duck_sizing")
def equal_to_a_fixed_size(fixed):
    with torch.fx.experimental._config.patch(use_duck_shape=not fixed):
        project = compiled(nn.Linear(8, 4), dynamic=True)
        return [project(torch.rand(length, 8)) for length in (8, 12, 20)]  # here


@proves("mark_from_the_start")
def marked_late(fixed):
    double = compiled(_double)
    return [double(_marked(torch.rand(4, 5), is_marked)) for is_marked in (fixed, True)]  # here


def prefill_then_decode():
    attend = compiled(lambda tokens, cache: tokens * 2 if cache is None else tokens + cache.sum())
    attend(torch.ones(1, 7), None)
    attend(torch.ones(1, 1), torch.ones(1, 7))


@proves("allow_dynamic")
def static_sizes(fixed):
    double = compiled(_double, dynamic=None if fixed else False)
    return [double(torch.rand(rows, 3)) for rows in (4, 5, 6, 7)]  # here


@proves("compile_loop_body")
def unrolled_loop(fixed):
    def cell(state, frame):
        return (state + frame).tanh()

    def scan(frames, cell):
        state = torch.zeros(3)
        for index in range(frames.shape[0]):  # here
            state = cell(state, frames[index])
        return state

    batches = [torch.rand(length, 3) for length in (3, 4, 5, 6)]
    return [scan(frames, compiled(cell)) if fixed else compiled(scan)(frames, cell) for frames in batches]


@proves("pad_to_few_sizes")
def pinned_and_padded(fixed):
    @compiled
    def total(frames):
        return sum(frames.unbind(0))  # here

    batches = [torch.rand(length, 3) for length in (3, 4, 5, 6)]
    return [total(pad(frames, (0, 0, 0, 8 - len(frames))) if fixed else frames) for frames in batches]


def _at_least_two(x, fixed):
    return pad(x, (0, 0, 0, max(0, 2 - len(x)))) if fixed else x


@proves("pad_to_two")
def size_one(fixed):
    double = compiled(_double, dynamic=True)
    return [double(_at_least_two(torch.rand(rows, 3), fixed))[:rows] for rows in (4, 1)]  # here


@proves("pad_to_two")
def first_size_one(fixed):
    double = compiled(_double, dynamic=True)
    return [double(_at_least_two(torch.rand(rows, 3), fixed))[:rows] for rows in (1, 4)]  # here


@proves("size_branch_outside")
def size_branch(fixed):
    def shrink(x):
        if x.size(0) > 8:  # here
            return x * 0.5
        return x + 1

    halve, bump = compiled(lambda x: x * 0.5, dynamic=True), compiled(lambda x: x + 1, dynamic=True)
    batches = [torch.rand(rows, 3) for rows in (4, 20)]
    return [(halve if len(x) > 8 else bump)(x) if fixed else compiled(shrink, dynamic=True)(x) for x in batches]


@proves("no_duck_sizing")
def equal_sizes(fixed):
    double, shapes = compiled(_double, dynamic=True), [(4, 6), (4, 4)] if fixed else [(4, 4), (4, 6)]
    return {shape: double(torch.ones(shape)) for shape in shapes}  # here


@proves("dynamic_parameters")
def parameter_sizes(fixed):
    with torch._dynamo.config.patch(force_parameter_static_shapes=not fixed):
        double = compiled(_double, dynamic=True)
        return [double(nn.Parameter(torch.rand(width))) for width in (4, 5, 6)]  # here


@proves("contiguous")
def strides(fixed):
    double = compiled(_double)
    return [double(x.contiguous() if fixed else x) for x in (torch.rand(4, 4), torch.rand(4, 4).t())]  # here


@proves("one_dtype")
def dtypes(fixed):
    double, batches = compiled(_double), (torch.rand(4), torch.rand(4, dtype=torch.bfloat16))
    return [double(x.to(torch.float32) if fixed else x) for x in batches]  # here


@proves("one_device")
def devices(fixed):
    double, batches = compiled(_double), (torch.ones(4, device="meta"), torch.ones(4))
    return [double(torch.ones_like(x, device="cpu") if fixed else x) for x in batches][1]  # here


@proves("one_rank")
def ranks(fixed):
    double, batches = compiled(_double), (torch.rand(6, 4), torch.rand(2, 3, 4))
    return [double(x.reshape(-1, x.size(-1)) if fixed else x).reshape(x.shape) for x in batches]  # here


@proves("same_requires_grad")
def requires_grad(fixed):
    double = compiled(_double)
    inputs = torch.rand(4).requires_grad_(fixed), torch.rand(4, requires_grad=True)
    return [double(x) for x in inputs]  # here


@proves("clone_inference_tensor")
def inference_tensor(fixed):
    double = compiled(_double)
    with torch.inference_mode():
        made_in_inference = torch.rand(4)
    return [double(x.clone() if fixed else x) for x in (torch.rand(4), made_in_inference)]  # here


@proves("no_aliases")
def aliases(fixed):
    add, x = compiled(lambda left, right: left + right), torch.rand(4)
    return add(x, torch.rand(4)), add(x, x.clone() if fixed else x)  # here


@proves("same_state")
def grad_mode(fixed):
    double, results = compiled(_double), []
    for enabled in (True, False):
        with torch.set_grad_enabled(enabled or fixed):
            results.append(double(torch.rand(4)))  # here
    return results


@proves("same_state")
def autocast(fixed):
    double, results = compiled(_double), []
    for enabled in (False, True):
        with torch.autocast("cpu") if enabled or fixed else contextlib.nullcontext():
            results.append(double(torch.rand(4)))  # here
    return results


@proves("set_state_first")
def default_dtype(fixed):
    double, x = compiled(_double), torch.rand(4)
    try:
        if fixed:
            torch.set_default_dtype(torch.float64)
        first = double(x)
        torch.set_default_dtype(torch.float64)
        return first, double(x)
    finally:
        torch.set_default_dtype(torch.float32)  # here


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
        attend([{"keys": torch.ones(2, length)} for _ in range(12)])


def compiled_autograd():
    with torch._dynamo.config.patch(compiled_autograd=True):
        backward = compiled(lambda loss: loss.backward())
        for function in (torch.sin, torch.exp):
            backward(function(torch.ones(4, requires_grad=True)).sum())


@proves("set_state_first")
def deterministic_mode_after_the_warm_up(fixed):
    first, second = compiled(lambda x: x * 2), compiled(lambda x: x + 1)
    switch = torch.use_deterministic_algorithms  # here
    try:
        switch(fixed)
        second(first(torch.ones(4)))
        switch(True)
        return second(first(torch.ones(4)))
    finally:
        switch(False)


@proves("one_dtype")
def bytes_and_then_floats(fixed):
    halve, batches = compiled(lambda x: x / 2), (torch.ones(4, dtype=torch.uint8), torch.rand(4))
    return [halve(x.to(torch.float32) if fixed else x) for x in batches]  # here


@proves("mark_dynamic")
def height_and_width(fixed):
    double, results = compiled(_double), []
    for height, width in ((4, 5), (6, 7)):
        image = torch.rand(3, height, width)
        if fixed:
            torch._dynamo.maybe_mark_dynamic(image, [1, 2])
        results.append(double(image))  # here
    return results


def a_length_that_grows_from_zero():
    double = compiled(_double)
    for length in range(5):
        double(torch.rand(2, length))
