"""Prints the table of docs/performance.md. Name some benchmarks to run only those."""

import sys

from benchmarks import reading, screen, tracing

ALL = (
    *(reading.against_tlparse, reading.scaling, reading.cores),
    *(screen.first_screen, screen.keys, screen.following),
    *(tracing.compile_time, tracing.step, tracing.python_start),
)

for benchmark in ALL:
    if benchmark.__name__ in (sys.argv[1:] or [benchmark.__name__]):
        for name, figure in benchmark():
            print(f"| {name} | {figure} |", flush=True)
