"""A counter makes a small module recompile up to the limit."""

import torch


class Counted(torch.nn.Linear):
    def __init__(self):
        super().__init__(8, 8)
        self.steps = 0

    def forward(self, x):
        self.steps += 1
        return super().forward(x)


layer = torch.compile(Counted(), backend="eager")
for _ in range(10):
    layer(torch.ones(2, 8))
