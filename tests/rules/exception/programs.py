import torch
from torch import nn

from tests.rules import proofs
from tests.rules.proofs import compiled, proves


@proves("eager_for_double_backward")
def gradient_penalty(fixed):
    critic, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh()), torch.rand(4, requires_grad=True)
    fast = compiled(critic, backend="aot_eager")
    [gradient] = torch.autograd.grad((critic if fixed else fast)(x).sum(), x, create_graph=True)  # here
    (fast(x).sum() + gradient.square().sum()).backward()
    return critic[0].weight.grad


@proves("grad_inside")
def forces_from_an_energy(fixed):
    if not fixed:
        return gradient_penalty(False)
    critic, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh()), torch.rand(4, requires_grad=True)
    slope = compiled(torch.func.grad(lambda x: critic(x).sum()), backend="aot_eager")
    (critic(x).sum() + slope(x).square().sum()).backward()
    return critic[0].weight.grad


@proves("no_donated_buffers")
def two_backward_passes(fixed):
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4))
    with torch._functorch.config.patch(donated_buffer=not fixed):
        fast = compiled(model, backend="aot_eager")
        fast(torch.rand(2, 4)).sum().backward()
        loss = fast(torch.rand(2, 4)).sum()
        loss.backward(retain_graph=True)  # here
        loss.backward()
    return model[0].weight.grad


@proves("save_the_original")
def checkpoint_of_the_wrapper(fixed):
    model, loaded, x = nn.Linear(4, 4), nn.Linear(4, 4), torch.rand(4)
    fast = compiled(model)
    fast(x)
    loaded.load_state_dict((model if fixed or proofs.is_reference else fast).state_dict())  # here
    return loaded(x)


@proves("trace_the_original")
def tracing_the_wrapper(fixed):
    model, x = nn.Linear(4, 4), torch.rand(4)
    fast = compiled(model)
    fast(x)
    return torch.jit.trace(model if fixed or proofs.is_reference else fast, x)(x)  # here


@proves("declare_dynamic_dims")
def another_size_for_an_export(fixed):
    model, shapes = nn.Linear(4, 4), ({0: torch.export.Dim.DYNAMIC},) if fixed else None
    if not proofs.is_reference:
        model = torch.export.export(model, (torch.ones(2, 4),), dynamic_shapes=shapes).module()
    return model(torch.ones(5, 4))  # here


@proves("mode_before_export")
def eval_after_the_export(fixed):
    model = nn.Sequential(nn.Linear(4, 4), nn.Dropout()).train(not fixed)
    if not proofs.is_reference:
        model = torch.export.export(model, (torch.ones(4),)).module()
    return (model if fixed else model.eval())(torch.ones(4))  # here


@proves("compile_in_place")
def indexing_the_wrapper(fixed):
    model = nn.Sequential(nn.Linear(4, 4), nn.Tanh())
    fast = compiled(model)
    return fast(torch.ones(4)), (model if fixed or proofs.is_reference else fast)[0].weight  # here


class _Checked(nn.Module):
    def forward(self, x):
        kept = x[x > 1]
        torch._check(kept.size(0) > 0)
        return kept.min()


def a_check_that_does_not_always_hold():
    torch.export.export(_Checked(), (torch.arange(4.0),)).module()(torch.zeros(4))


def an_update_that_spoils_the_backward_pass():
    rate = torch.tensor(1.0)

    @compiled(backend="aot_eager")
    def decay(x):
        loss = (x * rate).sum()
        rate.mul_(0.5)
        return loss

    decay(torch.ones(4, requires_grad=True)).backward()
