"""Graph breaks."""

import functools
import logging
import zlib

import torch

compiled = functools.partial(torch.compile, backend="eager")


def printing(fixed):
    def report(x):
        print("mean", x.mean())  # here
        return x + 1

    with torch._dynamo.config.patch(reorderable_logging_functions={print} if fixed else set()):
        compiled(lambda x: report(x.sin()).cos())(torch.ones(4))


def logger(fixed):
    log = logging.getLogger("training")

    @compiled
    def step(x):
        x = x.sin()
        if not (fixed and torch.compiler.is_compiling()):
            log.warning("stepping")  # here
        return x.cos()

    step(torch.ones(4))


def _longest(lengths):
    return lengths.max().item()  # here


def item_in_a_loop(fixed):
    def layer(x, lengths):
        return x.sin() / (lengths.max() if fixed else _longest(lengths))

    @compiled
    def net(x, lengths):
        for _ in range(3):
            x = layer(x.cos(), lengths)
        return x

    for top in (5, 7, 9):
        net(torch.ones(4), torch.tensor([1, top]))


def captured_item(fixed):
    with torch._dynamo.config.patch(capture_scalar_outputs=fixed):
        compiled(lambda x, lengths: x.sin() * _longest(lengths))(torch.ones(4), torch.tensor([1, 5]))


def branch(fixed):
    @compiled
    def clip(x):
        x = x.sin()
        if fixed:
            return torch.where(x.sum() > 1, x / 2, x)
        if x.sum() > 1:  # here
            return x / 2
        return x

    clip(torch.ones(4))


def branch_with_cond(fixed):
    @compiled
    def clip(x):
        x = x.sin()
        if fixed:
            return torch.cond(x.sum() > 1, lambda x: x / 2, lambda x: x + 1, (x,))
        return x / 2 if x.sum() > 1 else x + 1  # here

    clip(torch.ones(4))


def data_dependent_shape(fixed):
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=fixed):
        compiled(lambda x: x.sin().nonzero() * 2)(torch.ones(4))  # here


def untraceable_call(fixed):
    @compiled
    def salt(x, name):
        return x.sin() + zlib.crc32(name)  # here

    name = b"weights"
    compiled(lambda x, code: x.sin() + code)(torch.ones(4), zlib.crc32(name)) if fixed else salt(torch.ones(4), name)


def on_purpose():
    @torch.compiler.disable
    def outside(x):
        return x + 1

    @compiled
    def step(x):
        x = outside(x.sin())
        torch._dynamo.graph_break()
        return x.cos()

    step(torch.ones(4))


def backward(fixed):
    def step(x):
        loss = x.sin().sum()
        if not fixed:
            loss.backward()  # here
        return loss

    loss = compiled(step)(torch.ones(4, requires_grad=True))
    if fixed:
        loss.backward()
