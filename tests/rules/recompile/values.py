"""Recompiles that come from Python values."""

import torch
from torch import nn

from tests.rules.proofs import compiled, proves

TEMPERATURE = 1


class _Counting(nn.Module):
    def __init__(self, as_tensor):
        super().__init__()
        self.steps = torch.zeros((), dtype=torch.long) if as_tensor else 0

    def forward(self, x):
        self.steps += 1  # here
        return x * self.steps


@proves("counter_as_tensor")
def counter_heading_for_the_limit(fixed):
    model = compiled(_Counting(fixed))
    return [model(torch.rand(4)) for _ in range(6)]


@proves("number_as_tensor")
def scalar(fixed):
    @compiled(dynamic=False)
    def scale(x, rate):
        return x * rate  # here

    return [scale(torch.rand(4), torch.tensor(rate) if fixed else rate) for rate in (0.1, 0.05, 0.025, 0.0125)]


@proves("number_as_tensor")
def global_value(fixed):
    global TEMPERATURE

    @compiled(dynamic=False)
    def soften(x):
        return x / TEMPERATURE  # here

    results = []
    for value in (1, 2, 3):
        TEMPERATURE = torch.tensor(value) if fixed else value
        results.append(soften(torch.rand(4)))
    return results


@proves("stack_outside")
def growing_list(fixed):
    @compiled
    def mean(history):
        return torch.stack(history).mean(0)  # here

    mean_of_stack, history = compiled(lambda stacked: stacked.mean(0), dynamic=True), list(torch.rand(5, 7))
    return [mean_of_stack(torch.stack(history[:end])) if fixed else mean(history[:end]) for end in range(2, 6)]


@proves("same_keys")
def dict_keys(fixed):
    @compiled
    def total(batch):
        return sum(batch.values())  # here

    batches = [{"x": torch.rand(4), extra: torch.rand(4)} for extra in ("mask", "weight")]
    if fixed:
        batches = [{key: batch.get(key, torch.zeros(4)) for key in ("x", "mask", "weight")} for batch in batches]
    return list(map(total, batches))


@proves("same_keys")
def missing_key(fixed):
    @compiled
    def masked(batch):
        return batch["x"] * batch["mask"] if "mask" in batch else batch["x"] + 0  # here

    x = torch.rand(4)
    return masked({"x": x, "mask": torch.rand(4)}), masked({"x": x, "mask": torch.ones(4)} if fixed else {"x": x})


@proves("one_type")
def types(fixed):
    @compiled
    def first(pair):
        return pair[0] * 2  # here

    return [first(list(pair) if fixed else pair) for pair in (list(torch.rand(2, 4)), tuple(torch.rand(2, 4)))]


@proves("neutral_tensor")
def optional_tensor(fixed):
    @compiled
    def masked(x, mask):
        return x + 0 if mask is None else x * mask  # here

    return [masked(torch.rand(4), torch.ones(4) if fixed and mask is None else mask) for mask in (None, torch.rand(4))]


@proves("neutral_tensor")
def tensor_then_none(fixed):
    masked, neutral = compiled(lambda x, mask: x + 0 if mask is None else x * mask), torch.ones(4) if fixed else None
    return [masked(torch.rand(4), mask) for mask in (torch.rand(4), neutral)]  # here


def _make_settings():
    class Settings:  # here
        def __init__(self): ...

        gain = 2

    return Settings


@proves("define_once")
def new_class_each_call(fixed):
    @compiled
    def amplify(x, settings):
        return x * settings.gain

    once = _make_settings()
    kept = [once if fixed else _make_settings() for _ in range(3)]
    return [amplify(torch.rand(4), settings) for settings in kept]


@proves("hooks_first")
def hooks(fixed):
    layer, x = nn.Linear(4, 4), torch.rand(4)
    layer.register_forward_hook(lambda module, inputs, output: output + 1)
    run = compiled(lambda x: layer(x))  # here
    if not fixed:
        run(x)
    layer.register_forward_hook(lambda module, inputs, output: output * 2)
    return run(x)


@proves("one_backend")
def backends(fixed):
    def double(x):
        return x * 2

    def make_backend():
        return lambda graph, inputs: graph

    once = make_backend()
    kept = [once if fixed else make_backend() for _ in range(3)]
    return [torch.compile(double, backend=backend)(torch.rand(4)) for backend in kept]  # here


def flag():
    @compiled
    def step(x, training):
        return x * 2 if training else x + 1

    for training in (True, False, True, False):
        step(torch.ones(4), training)


@proves("same_arguments")
def keyword_arguments(fixed):
    @compiled
    def wrapper(*args, **kwargs):
        return torch.add(*args, **kwargs)

    first = wrapper(torch.rand(4), torch.rand(4), **({"alpha": 1} if fixed else {}))
    return first, wrapper(torch.rand(4), torch.rand(4), alpha=1)  # here


@proves("learning_rate")
def learning_rate(fixed):
    weight = nn.Parameter(torch.ones(4))
    weight.grad = torch.ones(4)
    optimizer = torch.optim.Adam([weight], lr=torch.tensor(0.1) if fixed else 0.1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer)
    update = compiled(optimizer.step)
    for _ in range(3):
        update()  # here
        schedule.step()
    return weight


class _Writing(nn.Module):
    position = 1

    def forward(self, x):
        return x[: self.position].sum()  # here


@proves("dynamic_module_ints")
def a_position_in_a_tensor(fixed):
    module, results = _Writing(), []
    with torch._dynamo.config.patch(allow_unspec_int_on_nn_module=fixed):
        for module.position in range(2, 7):
            results.append(compiled(module)(torch.rand(9)))
    return results


@proves("decide_outside")
def every_third_step(fixed):
    @compiled(dynamic=False)
    def update(x, step):
        return x * 2 if step % 3 == 0 else x + 1  # here

    decided = compiled(lambda x, is_due: x * 2 if is_due else x + 1)
    return [decided(torch.rand(4), step % 3 == 0) if fixed else update(torch.rand(4), step) for step in range(6)]


@proves("collect_outside")
def a_history_that_grows(fixed):
    losses = []

    @compiled
    def step(x):
        loss = x.square().sum()
        if not fixed:
            losses.append(loss)  # here
        return loss + len(losses) * 0 if not fixed else loss

    return [step(torch.rand(4)) for _ in range(4)]


class _Lazy(nn.Module):
    def __init__(self, fixed):
        super().__init__()
        self.table = torch.arange(4.0).cos() if fixed else None

    def forward(self, x):
        if self.table is None:  # here
            self.table = torch.arange(4.0).cos()
        return x * self.table


@proves("set_before_first_call")
def a_cache_on_self(fixed):
    model = compiled(_Lazy(fixed))
    return [model(torch.rand(4)) for _ in range(3)]


@proves("create_once")
def another_object_each_call(fixed):
    @compiled
    def amplify(x, kind):
        return x * kind.gain  # here

    once = type("Kind", (), {"gain": 2})
    kept = [once if fixed else type(f"Kind{number}", (), {"gain": 2}) for number in range(3)]
    return [amplify(torch.rand(4), kind) for kind in kept]


def a_closure_variable():
    def window(width):
        return lambda x: x[:width]

    apply = compiled(lambda x, mask: mask(x) + 1)
    for width in (2, 3):
        apply(torch.ones(4), window(width))


@proves("counter_as_tensor")
def a_counter_inside_a_sequential(fixed):
    model = compiled(nn.Sequential(_Counting(fixed), nn.Tanh()))
    return [model(torch.rand(4)) for _ in range(5)]


@proves("multiply_in_place_of_alpha")
def a_rate_as_alpha(fixed):
    @compiled(backend="aot_eager")
    def update(weight, step, rate):
        return weight.add(step * -rate) if fixed else weight.add(step, alpha=-rate)  # here

    rates = (0.1, 0.2, 0.3, 0.4, 0.5)
    return [update(torch.ones(4), torch.rand(4), torch.tensor(rate) if fixed else rate) for rate in rates]


@proves("dropout_by_hand")
def a_dropout_schedule(fixed):
    @compiled(backend="aot_eager")
    def drop(x, rate):
        return x * (torch.rand_like(x) >= rate) / (1 - rate) if fixed else nn.functional.dropout(x, rate)  # here

    # The masks are drawn in another way, so only what is kept can be compared.
    rates = (0.1, 0.2, 0.3, 0.4, 0.5)
    return [drop(torch.ones(64), torch.tensor(rate) if fixed else rate).max() for rate in rates]


@proves("list_as_tensor")
def a_list_of_positions(fixed):
    @compiled
    def gather(x, positions):
        return x[positions].sum()  # here

    lists = [list(range(count)) for count in (2, 3, 4, 5)]
    return [gather(torch.ones(8), torch.tensor(each) if fixed else each) for each in lists]


@proves("one_path")
def a_window_that_fills_up(fixed):
    def write(window, filled):
        window = window.clone()
        if filled < 12:  # here
            window[filled : filled + 2] = 1
        else:
            window[-2:] = 1
        return window

    def write_at(window, filled):
        window, start = window.clone(), torch.sym_min(filled, 10)
        window[start : start + 2] = 1
        return window

    step = compiled(write_at if fixed else write, dynamic=True)
    return [step(torch.zeros(12), filled) for filled in (4, 6, 12)]


class _Decaying(nn.Module):
    def __init__(self, fixed):
        super().__init__()
        self.rate = torch.tensor(1.0) if fixed else 1.0

    def forward(self, x):
        loss = (x * self.rate).sum()  # here
        self.rate = self.rate * 0.5 + 0.125
        return loss


@proves("counter_assigned_anew")
def a_rate_that_decays_in_training(fixed):
    model, x = compiled(_Decaying(fixed), backend="aot_eager"), torch.ones(4, requires_grad=True)
    for _ in range(5):
        model(x).backward()
    return x.grad


class _Schedule:
    def __init__(self):
        self.rates, self.position = [torch.tensor(0.5**step) for step in range(5)], 0

    def step(self, x):
        x = x * self.rates[self.position]  # here
        self.position += 1
        return x


@proves("look_up_outside", "advance_outside")
def a_position_that_the_step_advances(fixed):
    schedule = _Schedule()
    if fixed:
        scale = compiled(lambda x, rate: x * rate)
        return [scale(torch.ones(4), rate) for rate in schedule.rates]
    step = compiled(schedule.step)
    return [step(torch.ones(4)) for _ in range(5)]


@proves("list_as_tensor")
def a_list_that_indexes_and_is_counted(fixed):
    @compiled
    def pick(x, chosen):
        return x[:, chosen].sum() / len(chosen)  # here

    lists = [list(range(count)) for count in range(2, 7)]
    return [pick(torch.arange(8.0)[None], torch.tensor(each) if fixed else each) for each in lists]


@proves("flags_outside")
def a_flag_for_each_layer(fixed):
    def encode(x, skips, layer):
        for skip in skips:
            if not skip:  # here
                x = layer(x)
        return x

    layer, run = (compiled(lambda x: x.sin()), encode) if fixed else (torch.sin, compiled(encode))
    return [run(torch.ones(4), [at == skipped for at in range(5)], layer) for skipped in range(5)]


@proves("buffer_for_list")
def a_history_that_is_read_back(fixed):
    history, buffer, count = [], torch.zeros(8), torch.zeros(1, dtype=torch.long)

    @compiled
    def against_the_mean(loss):
        history.append(loss)  # here
        return loss / torch.stack(history).mean()

    @compiled
    def with_a_buffer(loss):
        buffer.index_copy_(0, count, loss[None])
        count.add_(1)
        return loss / (torch.where(torch.arange(8) < count, buffer, 0).sum() / count[0])

    return [(with_a_buffer if fixed else against_the_mean)(torch.tensor(loss)) for loss in (4.0, 2.0, 3.0, 1.0)]
