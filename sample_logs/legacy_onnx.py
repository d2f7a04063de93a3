"""For torch 2.5, whose exporter writes SARIF."""

import logging

import torch
from torch import nn


class Gate(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(8, 8)

    def forward(self, x):
        return self.project(x).sigmoid() * x


options = torch.onnx.ExportOptions(diagnostic_options=torch.onnx.DiagnosticOptions(verbosity_level=logging.DEBUG))
program = torch.onnx.dynamo_export(nn.Sequential(Gate()).eval(), torch.ones(3, 8), export_options=options)
program.diagnostic_context.dump("legacy_onnx.sarif")
