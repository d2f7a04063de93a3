import copy
import logging
import math
import random
import threading
import time
import zlib

import numpy
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

from tests.rules.proofs import compiled, proves


@proves("reorder_print")
def printing(fixed):
    def report(x):
        print("mean", x.mean())  # here
        return x + 1

    with torch._dynamo.config.patch(reorderable_logging_functions={print} if fixed else set()):
        return compiled(lambda x: report(x.sin()).cos())(torch.rand(4))


@proves("log_when_eager")
def logger(fixed):
    log = logging.getLogger("training")

    @compiled
    def step(x):
        x = x.sin()
        if not (fixed and torch.compiler.is_compiling()):
            log.warning("stepping")  # here
        return x.cos()

    return step(torch.rand(4))


def _longest(lengths):
    return lengths.max().item()  # here


@proves("capture_scalars")
def item_in_a_loop(fixed):
    def layer(x, lengths):
        return x.sin() / (lengths.max() if fixed else _longest(lengths))

    @compiled
    def net(x, lengths):
        for _ in range(3):
            x = layer(x.cos(), lengths)
        return x

    return [net(torch.rand(4), torch.tensor([1, top])) for top in (5, 7, 9)]


@proves("capture_scalars")
def captured_item(fixed):
    with torch._dynamo.config.patch(capture_scalar_outputs=fixed):
        return compiled(lambda x, lengths: x.sin() * _longest(lengths))(torch.rand(4), torch.tensor([1, 5]))


@proves("where_or_cond")
def branch(fixed):
    @compiled
    def clip(x):
        x = x.sin()
        if fixed:
            return torch.where(x.sum() > 1, x / 2, x)
        if x.sum() > 1:  # here
            return x / 2
        return x

    return clip(torch.ones(4)), clip(-torch.ones(4))


@proves("where_or_cond")
def branch_with_cond(fixed):
    @compiled
    def clip(x):
        x = x.sin()
        if fixed:
            return torch.cond(x.sum() > 1, lambda x: x / 2, lambda x: x + 1, (x,))
        return x / 2 if x.sum() > 1 else x + 1  # here

    return clip(torch.ones(4)), clip(-torch.ones(4))


@proves("capture_dynamic_shapes")
def data_dependent_shape(fixed):
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=fixed):
        return compiled(lambda x: x.sin().nonzero() * 2)(torch.rand(4))  # here


@proves("call_outside")
def untraceable_call(fixed):
    @compiled
    def salt(x, name):
        return x.sin() + zlib.crc32(name)  # here

    x, name = torch.rand(4), b"weights"
    return compiled(lambda x, code: x.sin() + code)(x, zlib.crc32(name)) if fixed else salt(x, name)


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


@proves("backward_outside")
def backward(fixed):
    def step(x):
        loss = x.sin().sum()
        if not fixed:
            loss.backward()  # here
        return loss

    x = torch.rand(4, requires_grad=True)
    loss = compiled(step)(x)
    if fixed:
        loss.backward()
    return x.grad


@proves("capture_scalars")
def a_limit_that_only_the_break_causes(fixed):
    @compiled(dynamic=False)
    def scale(x, lengths):
        return x.sin() / (lengths.max() if fixed else lengths.max().item())  # here

    return [scale(torch.rand(4), torch.tensor([1, top])) for top in range(2, 14)]


@proves("assert_constant_message")
def formatted_assert(fixed):
    @compiled
    def encode(x):
        if fixed:
            assert x.isfinite().all(), "bad activations"
        else:
            assert x.isfinite().all(), f"bad activations of shape {x.shape}"  # here
        return x.softmax(-1)

    return encode(torch.rand(4))


@proves("assert_in_graph")
def check_that_raises(fixed):
    @compiled
    def encode(x):
        if fixed:
            torch._assert_async(~(x.isnan().any()), "NaN")
        elif x.isnan().any():  # here
            raise ValueError("NaN")
        return x.softmax(-1)

    return encode(torch.rand(4))


@proves("report_when_eager")
def check_that_prints(fixed):
    @compiled
    def encode(x):
        if not (fixed and torch.compiler.is_compiling()):  # noqa: SIM102
            if x.max() > 5:  # here
                print("large")
        return x.softmax(-1)

    return encode(torch.rand(4))


@proves("drop_emptiness_check")
def skipping_an_empty_selection(fixed):
    @compiled
    def route(x, chosen):
        result = torch.zeros_like(x)
        if fixed or chosen.any():  # here
            result[chosen] = x[chosen] * 2
        return result

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        return [route(torch.rand(4), torch.tensor([flag, False, flag, False])) for flag in (True, False)]


@proves("loop_test_outside")
def iterating_until_it_converges(fixed):
    def solve(x, step):
        while x.abs().max() > 0.1:  # here
            x = step(x)
        return x

    return solve(torch.ones(4), compiled(lambda x: x / 2)) if fixed else compiled(solve)(torch.ones(4), lambda x: x / 2)


@proves("read_outside")
def a_loss_that_is_kept(fixed):
    @compiled
    def step(x):
        loss = x.square().sum()
        return {"loss": loss.detach() if fixed else loss.item()}  # here

    return torch.as_tensor(step(torch.rand(4))["loss"])


@proves("stay_in_tensors")
def a_list_of_floats(fixed):
    @compiled
    def mix(x, weights):
        first, second = weights.unbind() if fixed else weights.tolist()  # here
        return x * first + second

    return mix(torch.rand(4), torch.rand(2))


@proves("pass_python_int")
def a_tensor_is_a_loops_length(fixed):
    @compiled
    def repeat(x, times):
        for _ in range(times if fixed else times.item()):  # here
            x = x.sin()
        return x

    return repeat(torch.rand(4), 3 if fixed else torch.tensor(3))


@torch.library.custom_op("scenario::unwrap", mutates_args=())
def _unwrap(x: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(numpy.unwrap(x.numpy()))


_unwrap.register_fake(lambda x: torch.empty_like(x))


@proves("wrap_in_custom_op")
def numpy_that_torch_lacks(fixed):
    @compiled
    def phase(x):
        return (_unwrap(x * 9) if fixed else torch.from_numpy(numpy.unwrap((x * 9).numpy()))) + 1  # here

    return phase(torch.rand(4))


def _checkpointed(appends):
    seen = []

    def block(x):
        if appends:
            seen.append(1)  # here
        return x.sin()

    x = torch.rand(4, requires_grad=True)
    compiled(lambda x: checkpoint(block, x, use_reentrant=False).sum(), backend="aot_eager")(x).backward()
    return x.grad


@proves("skip_side_effects")
def effect_under_checkpointing(fixed):
    with torch._dynamo.config.patch(skip_fwd_side_effects_in_bwd_under_checkpoint=fixed):
        return _checkpointed(appends=True)


@proves("effect_outside")
def effect_moved_out(fixed):
    return _checkpointed(appends=not fixed)


@proves("allow_rnn")
def recurrent(fixed):
    memory = nn.GRU(4, 4)
    with torch._dynamo.config.patch(allow_rnn=fixed):
        return compiled(lambda x: memory(x.sin())[0])(torch.rand(3, 4))  # here


@proves("compare_as_tensors")
def equal_tensors(fixed):
    @compiled
    def blend(a, b):
        if fixed:
            return torch.where((a == b).all(), a, a + b)
        return a if torch.equal(a, b) else a + b  # here

    return blend(torch.ones(4), torch.ones(4)), blend(torch.ones(4), torch.rand(4))


@proves("num_classes")
def one_hot(fixed):
    return compiled(lambda x: nn.functional.one_hot(x + 1, 4 if fixed else -1))(torch.arange(3))  # here


@proves("time_outside")
def timing(fixed):
    @compiled
    def step(x):
        started = None if fixed else time.perf_counter()  # here
        return x.sin(), started

    time.perf_counter()
    return step(torch.rand(4))[0]


@proves("seed_outside")
def seeding(fixed):
    @compiled
    def noisy(x):
        if not fixed:
            torch.manual_seed(3)  # here
        return x + torch.rand(4)

    torch.manual_seed(3)
    return noisy(torch.ones(4))


@proves("draw_outside")
def own_generator(fixed):
    generator = torch.Generator().manual_seed(1)
    if fixed:
        return compiled(lambda x, noise: x + noise)(torch.ones(4), torch.rand(4, generator=generator))
    return compiled(lambda x: x + torch.rand(4, generator=generator))(torch.ones(4))  # here


@proves("create_in_init")
def module_in_forward(fixed):
    norm = nn.LayerNorm(4)
    return compiled(lambda x: (norm if fixed else nn.LayerNorm(4))(x.sin()))(torch.rand(4))  # here


@proves("requires_grad_outside")
def gradient_of_an_input(fixed):
    @compiled
    def energy(x):
        if not fixed:
            x.requires_grad_()  # here
        return x.square().sum()

    x = torch.rand(4, requires_grad=fixed)
    return torch.autograd.grad(energy(x), x)


@proves("with_outside")
def under_a_lock(fixed):
    lock = threading.Lock()

    def step(x):
        with lock:  # here
            return x.sin()

    if not fixed:
        return compiled(step)(torch.rand(4))
    with lock:
        return compiled(lambda x: x.sin())(torch.rand(4))


@proves("no_torchscript")
def scripted(fixed):
    layer = nn.Softplus() if fixed else torch.jit.script(nn.Softplus())
    return compiled(lambda x: layer(x.sin()))(torch.rand(4))  # here


@proves("clone_tensors")
def deep_copy(fixed):
    return compiled(lambda x: (x.clone() if fixed else copy.deepcopy(x)).sin_())(torch.rand(4))  # here


@proves("retain_grad_when_eager")
def retained_gradient(fixed):
    @compiled
    def step(x):
        hidden = x * 2
        if not fixed:
            hidden.retain_grad()  # here
        return hidden.sum()

    return step(torch.rand(4, requires_grad=True))


@torch.compiler.disable
def _not_compiled(x):
    return x + 1


@proves("compile_around_the_break")
def asked_for_in_a_loop(fixed):
    def net(x, layer):
        for _ in range(3):
            x = _not_compiled(layer(x))  # here
        return x

    return net(torch.rand(4), compiled(lambda x: x.sin())) if fixed else compiled(net)(torch.rand(4), lambda x: x.sin())


def only_torch_has_a_hint():
    compiled(lambda x: torch.autograd.grad(x.square().sum(), x)[0] * 2)(torch.rand(4, requires_grad=True))


def a_comprehension_costs_nothing():
    def net(x, options):
        for _ in range(2):
            kept = {name: value for name, value in options.items() if value}
            x = x.sin() * len(kept)
            print("layer")
        return x

    compiled(net)(torch.rand(4), {"gain": 1})


def a_setting_that_is_set_is_not_advised():
    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True, capture_scalar_outputs=True):
        compiled(lambda x: x * 2 if x.sum().item() > 0 else x)(torch.rand(4))


class _Growing(nn.Module):
    def __init__(self, in_python):
        super().__init__()
        self.in_python, self.table = in_python, torch.arange(8.0)
        self.filled = 8 if in_python else torch.tensor(8)

    def forward(self, x):
        if self.in_python:
            return x + self.table[: min(len(x), self.filled)]
        if len(x) > self.filled.item():  # here
            self.table = torch.arange(len(x))
        return x + self.table[: len(x)]


@proves("state_in_python")
def a_length_in_a_tensor(fixed):
    return compiled(_Growing(fixed))(torch.rand(4))


@proves("branch_outside")
def a_branch_that_changes_state(fixed):
    scale = torch.ones(())

    def rescale(x):
        if x.max() > 0.5:  # here
            scale.mul_(2)

    x = torch.ones(4)
    if fixed:
        rescale(x)
        return compiled(lambda x: x / scale)(x)
    return compiled(lambda x: (rescale(x), x / scale)[1])(x)


@proves("import_once")
def an_optional_import(fixed):
    def attend(x):
        if not fixed:
            try:
                from no_such_kernels import softmax  # here
            except ImportError:
                return x.softmax(-1)
            return softmax(x)
        return x.softmax(-1)

    return compiled(lambda x: attend(x * 2))(torch.rand(4))


class _Holder:
    pass


@proves("class_outside")
def a_class_statement(fixed):
    def hold(x):
        class Holder:  # here
            pass

        holder = Holder()
        holder.value = x * 2
        return holder.value

    def hold_outside(x):
        holder = _Holder()
        holder.value = x * 2
        return holder.value

    return compiled(hold_outside if fixed else hold)(torch.rand(4))


@proves("no_out_argument")
def an_out_argument(fixed):
    def shift(x):
        return x + 1 if fixed else torch.add(x, 1, out=torch.empty(0))  # here

    return compiled(shift)(torch.rand(4))


@proves("view_for_resize")
def resizing_in_place(fixed):
    def front(x):
        return (x * 2)[:2] if fixed else (x * 2).resize_(2)  # here

    return compiled(front)(torch.rand(4))


@proves("random_outside")
def pythons_random(fixed):
    random.seed(0)
    if fixed:
        return compiled(lambda x, noise: x + noise)(torch.ones(4), torch.tensor(random.gauss(0, 1)))
    return compiled(lambda x: x + random.gauss(0, 1))(torch.ones(4))  # here


@proves("remove_backward_hook")
def a_backward_hook(fixed):
    layer = nn.Linear(4, 4)
    if not fixed:
        layer.register_full_backward_hook(lambda *_: None)
    return compiled(lambda x: layer(x * 2))(torch.rand(4, requires_grad=True))  # here


@proves("sort_as_tensors")
def sorting_by_values(fixed):
    def least(x):
        return x[x.sum(1).argsort()][0] if fixed else sorted([x[0] * 1, x[1] * 1], key=lambda row: row.sum())[0]  # here

    return compiled(least)(torch.rand(2, 4))


@proves("dense_for_sparse")
def a_sparse_matrix(fixed):
    links = torch.eye(4).to_sparse()
    links = links.to_dense() if fixed else links
    return compiled(lambda x: links @ (x * 2))(torch.rand(4, 2))  # here


@proves("mask_with_where")
def a_masked_mean(fixed):
    def mean(x):
        mask = x > 0.3
        return torch.where(mask, x, 0).sum() / mask.sum() if fixed else x[mask].mean()  # here

    return compiled(mean, backend="aot_eager")(torch.rand(8))


@proves("loop_over_all_candidates")
def a_loop_over_the_labels_present(fixed):
    def per_class(x, labels):
        total = 0
        for label in range(3) if fixed else labels.unique():  # here
            total = total + (x * (labels == label)).sum().square()
        return total

    return compiled(per_class, backend="aot_eager")(torch.rand(4), torch.tensor([0, 2, 2, 0]))


@proves("batch_norm_momentum")
def cumulative_batch_norm(fixed):
    norm = nn.BatchNorm1d(4, momentum=0.1 if fixed else None)
    return compiled(lambda x: norm(x * 2))(torch.rand(3, 4))  # here


@proves("capture_dynamic_shapes")
def a_backend_that_meets_the_mask_too(fixed):
    def split(x, mask):
        result = torch.empty_like(x)
        result[mask], result[~mask] = x[mask] * 2, x[~mask] * 3  # here
        return result

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=fixed):
        return compiled(split, backend="aot_eager")(torch.rand(8, requires_grad=True), torch.rand(8) > 0.5)


@proves("random_outside")
def a_branch_on_numpys_random(fixed):
    if fixed:
        return compiled(lambda x, explores: -x if explores else x + 1)(torch.ones(4), numpy.random.rand() < 0.0)

    @compiled
    def act(x, share):
        if numpy.random.rand() < share:  # here
            return -x
        return x + 1

    return act(torch.ones(4), 0.0)


@proves("where_or_cond", "random_outside_too")
def a_tensor_against_a_random_number(fixed):
    if fixed:
        choose = compiled(lambda x, drawn: torch.where(x.sum() > drawn, -x, x + 1))
        return choose(torch.ones(4), torch.tensor(numpy.random.rand()))

    @compiled
    def accept(x):
        if x.sum().item() > numpy.random.rand():  # here
            return -x
        return x + 1

    return accept(torch.ones(4))


@proves("random_outside")
def numpys_random_as_a_threshold(fixed):
    if fixed:
        return compiled(lambda x, drawn: x * (x > drawn))(torch.ones(4), torch.tensor(numpy.random.rand()))
    return compiled(lambda x: x * (x > numpy.random.rand()))(torch.ones(4))  # here


@proves("assert_in_graph")
def a_check_with_math_isnan(fixed):
    @compiled
    def checked(x):
        loss = x.sum()
        if fixed:
            torch._assert_async(~(torch.isnan(loss)), "diverged")
        elif math.isnan(loss.item()):  # here
            raise ValueError("diverged")
        return loss * 2

    return checked(torch.ones(4))


@proves("where_or_cond")
def a_branch_on_math_of_a_tensor(fixed):
    @compiled
    def clip(x):
        if fixed:
            return torch.where(x.sum().sqrt() > 1, x / 2, x)
        if math.sqrt(x.sum()) > 1:  # here
            return x / 2
        return x

    return clip(torch.ones(4))


@proves("scaler_outside")
def scaled_step(fixed):
    model, scaler = nn.Linear(4, 1), torch.amp.GradScaler("cpu")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    def loss_of(x):
        return model(x).sum()

    def step(x, loss_of):
        scaled = scaler.scale(loss_of(x))  # here
        scaled.backward()
        scaler.step(optimizer)
        scaler.update()
        optimizer.zero_grad()

    step(torch.ones(4), compiled(loss_of)) if fixed else compiled(step)(torch.ones(4), loss_of)
    return model.weight.detach()


@proves("reduce_under_mask")
def a_mean_of_a_selection(fixed):
    @compiled
    def loss_of(x, chosen):
        loss = x.sum()
        if fixed:
            return loss + torch.where(chosen, x.square(), 0).sum() / chosen.sum().clamp(min=1)
        if chosen.any():  # here
            loss = loss + x[chosen].square().mean()
        return loss

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        return [loss_of(torch.arange(4.0), torch.tensor([flag, False, flag, False])) for flag in (True, False)]


@proves("skipped_round_as_zero")
def skipping_absent_groups(fixed):
    def spread(x, groups):
        terms = []
        for group in range(3):
            if groups[:, group].sum() == 0:  # here
                continue
            terms.append(1 + (x * groups[:, group]).sum() / groups[:, group].sum())
        return sum(terms) / len(terms)

    def spread_of_all(x, groups):
        sizes = [groups[:, group].sum() for group in range(3)]
        terms = [1 + (x * groups[:, group]).sum() / sizes[group].clamp(min=1) for group in range(3)]
        kept = torch.stack(sizes) > 0
        return torch.where(kept, torch.stack(terms), 0).sum() / kept.sum()

    step = compiled(spread_of_all if fixed else spread)
    return [step(torch.arange(4.0), torch.eye(3)[labels]) for labels in ([0, 1, 2, 2], [0, 0, 2, 2])]


@proves("drop_emptiness_check")
def an_expert_without_tokens(fixed):
    def mix(x, choice):
        result = torch.zeros_like(x)
        for expert in range(2):
            (rows,) = torch.where(choice == expert)
            if not fixed and rows.numel() == 0:  # here
                continue
            scaled = x[rows] * (expert + 2)
            result.index_add_(0, rows, scaled)
        return result

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        return [compiled(mix)(torch.arange(4.0), torch.tensor(choice)) for choice in ([0, 1, 1, 0], [1, 1, 1, 1])]


class _Adapting(nn.Module):
    def __init__(self, fixed):
        super().__init__()
        self.fixed, self.weight = fixed, torch.tensor(1.0) if fixed else 1.0

    def forward(self, x):
        loss = (x * self.weight).sum()
        if self.fixed:
            self.weight = self.weight * torch.where(loss > 2, 0.5, 2.0)
        else:
            self.weight *= 0.5 if loss > 2 else 2.0  # here
        return loss


@proves("where_or_cond", "assign_anew")
def a_weight_that_adapts(fixed):
    model, x = compiled(_Adapting(fixed), backend="aot_eager"), torch.ones(4, requires_grad=True)
    for _ in range(2):
        model(x).backward()
    return x.grad


@proves("groups_without_a_list")
def splitting_by_counts(fixed):
    @compiled
    def pool(x, groups):
        if fixed:
            return x.new_zeros(2).index_add(0, groups, x)
        counts = groups.bincount()  # here
        return torch.stack([part.sum() for part in x.split(counts.tolist())])

    with torch._dynamo.config.patch(capture_scalar_outputs=True):
        return pool(torch.arange(4.0), torch.tensor([0, 1, 1, 1]))


@proves("random_outside")
def numpys_generator(fixed):
    source = numpy.random.default_rng(0)
    if fixed:
        return compiled(lambda x, gain: x * gain)(torch.ones(4), torch.tensor(source.uniform()))
    return compiled(lambda x: x * source.uniform())(torch.ones(4))  # here


@proves("where_or_cond", "keep_both_sides_finite")
def a_branch_that_avoids_dividing_by_zero(fixed):
    @compiled(backend="aot_eager")
    def normalized(x):
        total = x.sum()
        if fixed:
            return torch.where(total > 0, x / total.clamp(min=1e-9), x)
        if total > 0:  # here
            return x / total
        return x

    x = torch.zeros(4, requires_grad=True)
    normalized(x).sum().backward()
    return x.grad


@proves("pass_python_int")
def a_loop_of_many_lengths(fixed):
    def repeat(x, times, body):
        for _ in range(int(times.max())):  # here
            x = body(x)
        return x

    body, run = (compiled(lambda x: x.sin()), repeat) if fixed else (torch.sin, compiled(repeat))
    return [run(torch.ones(4), torch.tensor([1, most]), body) for most in range(2, 6)]


@proves("random_branches_outside")
def dropping_layers_at_random(fixed):
    def encode(x, layer):
        for _ in range(6):
            if random.random() < 0.5:  # here
                continue
            x = layer(x)
        return x

    random.seed(0)
    layer, run = (compiled(lambda x: x.sin()), encode) if fixed else (torch.sin, compiled(encode))
    return [run(torch.ones(4), layer) for _ in range(4)]
