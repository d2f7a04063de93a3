"""Recompiles that come from Python values."""

import functools

import torch
from torch import nn

compiled = functools.partial(torch.compile, backend="eager")
TEMPERATURE = 1


class _Counting(nn.Module):
    def __init__(self, as_tensor):
        super().__init__()
        self.steps = torch.zeros((), dtype=torch.long) if as_tensor else 0

    def forward(self, x):
        self.steps += 1  # here
        return x * 2


def counter(fixed):
    model = compiled(_Counting(fixed))
    for _ in range(12):
        model(torch.ones(4))


def counter_heading_for_the_limit(fixed):
    model = compiled(_Counting(fixed))
    for _ in range(6):
        model(torch.ones(4))


def index(fixed):
    @compiled
    def pick(x, table, position):
        return x + table[position]  # here

    add, table = compiled(lambda x, row: x + row), [torch.ones(4) for _ in range(12)]
    for position in range(12):
        add(torch.ones(4), table[position]) if fixed else pick(torch.ones(4), table, position)


def scalar(fixed):
    @compiled(dynamic=False)
    def scale(x, rate):
        return x * rate  # here

    for rate in (0.1, 0.05, 0.025, 0.0125):
        scale(torch.ones(4), torch.tensor(rate) if fixed else rate)


def global_value(fixed):
    global TEMPERATURE

    @compiled(dynamic=False)
    def soften(x):
        return x / TEMPERATURE  # here

    for value in (1, 2, 3):
        TEMPERATURE = torch.tensor(value) if fixed else value
        soften(torch.ones(4))


def label(fixed):
    @compiled
    def step(x, name):
        return x * 2, name.upper()  # here

    double = compiled(lambda x: x * 2)
    for number in range(12):
        name = f"batch-{number}"
        (double(torch.ones(4)), name.upper()) if fixed else step(torch.ones(4), name)


def growing_list(fixed):
    @compiled
    def mean(history):
        return torch.stack(history).mean(0)  # here

    mean_of_stack = compiled(lambda stacked: stacked.mean(0), dynamic=True)
    history = [torch.ones(7)]
    for _ in range(4):
        history.append(torch.ones(7))
        mean_of_stack(torch.stack(history)) if fixed else mean(history)


def dict_keys(fixed):
    @compiled
    def total(batch):
        return sum(batch.values())  # here

    for extra in ("mask", "weight"):
        batch = {"x": torch.ones(4), extra: torch.ones(4)}
        total({key: batch.get(key, torch.zeros(4)) for key in ("x", "mask", "weight")} if fixed else batch)


def missing_key(fixed):
    @compiled
    def masked(batch):
        return batch["x"] * batch["mask"] if "mask" in batch else batch["x"] + 0  # here

    masked({"x": torch.ones(4), "mask": torch.ones(4)})
    masked({"x": torch.ones(4), "mask": torch.ones(4)} if fixed else {"x": torch.ones(4)})


def types(fixed):
    @compiled
    def first(pair):
        return pair[0] * 2  # here

    for pair in ([torch.ones(4), torch.ones(4)], (torch.ones(4), torch.ones(4))):
        first(list(pair) if fixed else pair)


def optional_tensor(fixed):
    @compiled
    def masked(x, mask):
        return x + 0 if mask is None else x * mask  # here

    for mask in (None, torch.ones(4)):
        masked(torch.ones(4), torch.ones(4) if fixed and mask is None else mask)


def tensor_then_none(fixed):
    @compiled
    def masked(x, mask):
        return x + 0 if mask is None else x * mask

    for mask in (torch.ones(4), None):
        masked(torch.ones(4), torch.ones(4) if fixed and mask is None else mask)  # here


def _make_settings():
    class Settings:
        gain = 2

    return Settings


def new_class_each_call(fixed):
    @compiled
    def amplify(x, settings):
        return x * settings.gain  # here

    once = _make_settings()
    kept = [once if fixed else _make_settings() for _ in range(3)]
    for settings in kept:
        amplify(torch.ones(4), settings)


def hooks(fixed):
    layer = nn.Linear(4, 4)
    layer.register_forward_hook(lambda module, inputs, output: output + 1)
    run = compiled(lambda x: layer(x))  # here
    if not fixed:
        run(torch.ones(4))
    layer.register_forward_hook(lambda module, inputs, output: output * 2)
    run(torch.ones(4))


def backends(fixed):
    def double(x):
        return x * 2

    def make_backend():
        return lambda graph, inputs: graph

    once = make_backend()
    for backend in [once if fixed else make_backend() for _ in range(3)]:
        torch.compile(double, backend=backend)(torch.ones(4))  # here


def flag():
    @compiled
    def step(x, training):
        return x * 2 if training else x + 1  # here

    for training in (True, False, True, False):
        step(torch.ones(4), training)


def keyword_arguments(fixed):
    @compiled
    def wrapper(*args, **kwargs):
        return torch.add(*args, **kwargs)

    wrapper(torch.ones(4), torch.ones(4), **({"alpha": 1} if fixed else {}))
    wrapper(torch.ones(4), torch.ones(4), alpha=1)  # here


def learning_rate(fixed):
    weight = nn.Parameter(torch.ones(4))
    weight.grad = torch.ones(4)
    optimizer = torch.optim.Adam([weight], lr=torch.tensor(0.1) if fixed else 0.1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer)
    update = compiled(optimizer.step)
    for _ in range(2):
        update()  # here
        schedule.step()
