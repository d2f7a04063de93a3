"""A small training loop with three everyday compile problems."""

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.mix = nn.Linear(width, width)
        self.calls = 0

    def forward(self, x):
        self.calls += 1
        return x + self.mix(x).tanh()


@torch.compile(backend="aot_eager")
def loss_of(output, target):
    loss = (output - target).square().mean()
    if loss > 1:
        loss = loss.log() + 1
    return loss


@torch.compile(backend="aot_eager")
def normalize(batch):
    return (batch - batch.mean()) / batch.std()


torch.manual_seed(0)
block = Block(32)
model = torch.compile(block, backend="aot_eager")
optimizer = torch.optim.SGD(block.parameters(), lr=0.01)
for step, batch in enumerate(torch.randn(180, 32).split(16)):
    loss = loss_of(model(normalize(batch)), batch.flip(1))
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"step {step}: loss {loss:.3f}")
