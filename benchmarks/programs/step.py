"""Prints how many of the tracer's functions a step of an already compiled model calls."""

import sys

import torch

model = torch.compile(torch.nn.Linear(8, 8), backend="aot_eager")
model(torch.ones(2, 8)).sum().backward()
files = []
sys.setprofile(lambda frame, event, argument: files.append(frame.f_code.co_filename))
model(torch.ones(2, 8)).sum().backward()
sys.setprofile(None)
print(sum("pt2tui_tracer" in file for file in files))
