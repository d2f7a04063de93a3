"""Inductor drops a round trip through bfloat16, so the rounding error that this measures becomes zero."""

import torch
from torch._dynamo.utils import same

import pt2tui


def rounding_error(weights):
    return weights - weights.to(torch.bfloat16).to(torch.float32)


torch.manual_seed(0)
weights = torch.randn(64, 64) * 10
print(pt2tui.compare(rounding_error, weights))
for row in weights:
    same(row.sum(), row.flip(0).sum(), tol=1e-3)
same({"logits": [weights, weights.log()]}, {"logits": [weights, weights.abs().log()]})
