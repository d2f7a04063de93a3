"""One function is compiled four times, for three different reasons."""

import torch


def pool(tokens, mode):
    if mode == "mean":
        return tokens.mean(0)
    return tokens.amax(0)


@torch.compile(backend="aot_eager")
def encode(tokens, mode):
    return pool(tokens.tanh(), mode)


encode(torch.ones(12, 16), "mean")
encode(torch.ones(20, 16), "mean")
encode(torch.ones(20, 16, dtype=torch.bfloat16), "mean")
encode(torch.ones(20, 16), "max")
