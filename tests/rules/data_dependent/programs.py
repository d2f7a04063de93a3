import torch
from torch import nn
from torch.export import draft_export

from tests.rules.proofs import compiled, exported, proves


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


@proves("check_or_cond")
def export_branch(fixed):
    return exported(_Pick(fixed and "cond"), torch.rand(4), torch.tensor(5), strict=False)


@proves("check_or_cond")
def export_branch_strict(fixed):
    return exported(_Pick(fixed and "check"), torch.rand(4), torch.tensor(5), strict=True)


@proves("check_or_cond")
def draft_branch(fixed):
    return exported(_Pick(fixed and "check"), torch.rand(4), torch.tensor(5), api=draft_export)


@proves("where_or_cond")
def fullgraph_branch(fixed):
    @compiled(fullgraph=True)
    def clip(x):
        if fixed:
            return torch.where(x.sum() > 1, x / 2, x)
        return x / 2 if x.sum() > 1 else x  # here

    return clip(torch.ones(4)), clip(-torch.ones(4))


class _Checked(nn.Module):
    def __init__(self, fixed):
        super().__init__()
        self.fixed = fixed

    def forward(self, x):
        if self.fixed:
            torch._assert_async(~(x.max() > 100), "out of range")
        elif x.max() > 100:  # here
            raise ValueError("out of range")
        return x + 1


@proves("assert_in_graph")
def export_check_that_raises(fixed):
    return exported(_Checked(fixed), torch.rand(4))


class _Choosing(nn.Module):
    def __init__(self, fixed):
        super().__init__()
        self.fixed = fixed

    def forward(self, x, which):
        options = [x.sin(), x.cos()]
        return torch.stack(options).index_select(0, which[None])[0] if self.fixed else options[which.item()]  # here


@proves("number_stays_a_tensor")
def index_of_a_list(fixed):
    return exported(_Choosing(fixed), torch.rand(4), torch.tensor(1))


class _Padding(nn.Module):
    def __init__(self, width_of):
        super().__init__()
        self.width_of = width_of

    def forward(self, frames, lengths):
        return torch.arange(self.width_of(frames, lengths))[None] < lengths[:, None]


def _longest(frames, lengths):
    return int(lengths.max())  # here


@proves("number_from_a_shape")
def the_width_of_a_mask(fixed):
    model = _Padding((lambda frames, _: frames.size(1)) if fixed else _longest)
    return exported(model, torch.ones(2, 5), torch.tensor([5, 3]))


@proves("item_for_int")
def a_width_that_no_shape_has(fixed):
    model = _Padding((lambda _, lengths: lengths.max().item()) if fixed else _longest)
    return exported(model, torch.ones(2, 5), torch.tensor([4, 3]))


class _Counted(nn.Module):
    def __init__(self, fixed):
        super().__init__()
        self.fixed = fixed

    def forward(self, x):
        kept = x[x > 1]
        return kept.sum() + (kept.size(0) * 2) if self.fixed else self.count(kept)

    def count(self, kept):
        return kept.sum() + len(kept) * 2  # here


@proves("size_for_len")
def len_of_a_selection(fixed):
    return exported(_Counted(fixed), torch.arange(4.0))


class _Smallest(nn.Module):
    def __init__(self, fixed):
        super().__init__()
        self.fixed = fixed

    def forward(self, x):
        if self.fixed:
            return torch.where((x > 1).any(), torch.where(x > 1, x, torch.inf).min(), 0)
        kept = x[x > 1]
        return kept.min() if len(kept) else x.new_zeros(())  # here


@proves("whole_tensor_for_selection")
def a_branch_on_the_len_of_a_selection(fixed):
    return [exported(_Smallest(fixed), x) for x in (torch.arange(4.0), torch.zeros(4))]
