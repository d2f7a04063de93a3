import copy

import torch

from tests.rules.proofs import proves


class _Generator(torch.nn.Linear):
    def generate(self, x):
        for _ in range(3):
            x = self(x).relu()
        return x


def _double(x):
    return x * 2


@proves("compile_forward")
def generate_goes_round(fixed):
    model = _Generator(4, 4)
    if fixed:
        model.forward = torch.compile(model.forward, backend="eager")
    else:
        model = torch.compile(model, backend="eager")  # here
    return model.generate(torch.ones(2, 4))


@proves("call_the_result")
def result_is_dropped(fixed):
    fast = torch.compile(_double, backend="eager")  # here
    return (fast if fixed else _double)(torch.ones(2))


def in_place_and_never_called():
    torch.nn.Linear(2, 2).compile(backend="eager")


def decorated_and_never_called():
    @torch.compile(backend="eager")
    def evaluate(x):
        return x + 1


def called_from_compiled_code():
    inner, layer = torch.compile(_double, backend="eager"), torch.compile(torch.nn.Linear(2, 2), backend="eager")
    torch.compile(lambda x: layer(inner(x)), backend="eager")(torch.ones(2))


def only_a_copy_is_called():
    copy.deepcopy(torch.compile(_Generator(2, 2), backend="eager"))(torch.ones(2))


def called_with_nothing_to_compile():
    torch.compile(lambda: 1, backend="eager")()
    torch.compile(torch.sin, backend="eager")(torch.ones(2))


def turned_off():
    torch.compile(_double, disable=True)


def crashes_first():
    torch.compile(_double, backend="eager")
    raise KeyError("no data")


@proves("wrap_the_layer")
def a_layer_compiled_in_place(fixed):
    layer = torch.nn.Linear(2, 2)
    if fixed:
        layer = torch.compile(layer, backend="eager")
    else:
        layer.compile(backend="eager")  # here
    return layer(torch.ones(2))
