"""Inductor's disk caches. `torch._dynamo.reset()` stands for a new run: only what is on disk outlives it."""

import torch
from torch._inductor.custom_graph_pass import CustomGraphPass


def _in_a_new_run(function, *inputs, **options):
    torch._dynamo.reset()
    torch.compile(function, **options)(*inputs)


def _head(x):
    return x[:16].sin()  # here


def guard_miss(fixed):
    """Runs twice on one cache. The first run leaves it warm for both sizes, which is the advice."""
    for rows in (8, 100):
        _in_a_new_run(_head, torch.ones(rows, 3), dynamic=True)


class _Named(CustomGraphPass):
    def __call__(self, graph):
        pass

    def uuid(self):
        return "does nothing, version 1"


def bypass(fixed):
    with torch._inductor.config.patch(post_grad_custom_post_pass=_Named() if fixed else lambda graph: None):
        _in_a_new_run(lambda x: x.t(), torch.ones(4, 3))


def _multiply(backends, dtype=torch.float32):
    inputs = [torch.ones(4, 4, dtype=dtype) for _ in range(2)]
    _in_a_new_run(lambda x, w: x @ w, *inputs, options={"max_autotune_gemm_backends": backends})


def cold_key():
    _multiply("ATEN,CPP")


def other_inputs():
    _multiply("ATEN,CPP", torch.float64)


def drifted_key(fixed):
    _multiply(",".join(sorted(["CPP", "ATEN"]) if fixed else ["CPP", "ATEN"]))
