"""A length is marked dynamic, and a table of a fixed length pins it."""

import torch


def add_positions(tokens):
    return tokens + torch.arange(12)


@torch.compile(backend="eager")
def embed(tokens):
    return add_positions(tokens * 2)


tokens = torch.ones(12)
torch._dynamo.mark_dynamic(tokens, 0)
embed(tokens)
