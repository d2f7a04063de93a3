"""An export that works, and is verified."""

import torch
from torch import nn


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(8, 8)

    def forward(self, x):
        return nn.functional.silu(self.project(x)) * x


model = nn.Sequential(Gate(), nn.Linear(8, 2)).eval()
torch.onnx.export(model, (torch.ones(3, 8),), dynamic_shapes=({0: "batch"},), dynamo=True, verify=True)
