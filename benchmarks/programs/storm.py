"""A counter makes a small module recompile up to the limit."""

import torch


class Counted(torch.nn.Linear):
    steps = 0

    def forward(self, x):
        self.steps += 1
        return super().forward(x)


layer = torch.compile(Counted(8, 8), backend="eager")
for _ in range(10):
    layer(torch.ones(2, 8))
