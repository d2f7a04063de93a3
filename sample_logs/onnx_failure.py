"""Two operators have no ONNX translation. torch names only the first, and no line."""

import torch
from torch import nn


class Spectrum(nn.Module):
    def forward(self, x):
        smooth = torch.special.bessel_y1(x)
        return torch.special.airy_ai(smooth) + x


torch.onnx.export(nn.Sequential(nn.Linear(8, 8), Spectrum()).eval(), (torch.ones(3, 8),), dynamo=True)
