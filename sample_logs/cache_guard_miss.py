"""Run with 20 to fill Inductor's cache, and then with 300: the cached graph holds only for short inputs."""

import sys

import torch


@torch.compile(dynamic=True)
def recent(history):
    window = history[:64]
    return window.exp() + 1


recent(torch.ones(int(sys.argv[1]), 4))
