"""`report --json` beside tlparse, and how it scales."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import inputs
from benchmarks.inputs import MB, PT2TUI

TLPARSE = Path(sys.executable).with_name("tlparse")


def measured(*command, cores=None, repeats=3):
    """The least seconds and the peak megabytes. A small process starts it, as a child inherits its parent's peak."""
    pin = (lambda: os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])) if cores else None
    asking = "import os, sys; print(os.wait4(os.spawnvp(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
    results = []
    for _ in range(repeats):
        started = time.perf_counter()
        subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, preexec_fn=pin, check=True)
        results.append(time.perf_counter() - started)
    if cores:
        return min(results), None
    peak = subprocess.run([sys.executable, "-S", "-c", asking, *command], capture_output=True, check=True)
    return min(results), int(peak.stdout.split()[-1]) * 1024 / MB


def report(path, **options):
    return measured(PT2TUI, "report", "--json", path, **options)


def against_tlparse():
    for name, log in (
        ("llama", inputs.repeated("llama", 1000 * MB, "inductor")),
        ("storm", inputs.repeated("storm", 300 * MB)),
    ):
        with tempfile.TemporaryDirectory(dir=inputs.WORK) as folder:
            tlparse = TLPARSE, "-p", "--no-browser", "--overwrite", "-o", f"{folder}/out", log
            # In turns, so that a busy spell of the machine strikes both.
            rounds = [(report(log, repeats=1), measured(*tlparse, repeats=1)) for _ in range(3)]
        ours, theirs = map(min, zip(*rounds, strict=True))
        yield f"{name}: time", f"{theirs[0] / ours[0]:.1f}× faster ({ours[0]:.2f} s, tlparse {theirs[0]:.1f} s)"
        yield f"{name}: peak memory", f"1/{theirs[1] / ours[1]:.0f} ({ours[1]:.0f} MB, tlparse {theirs[1]:.0f} MB)"


def scaling():
    small = inputs.repeated("storm", MB)
    pairs = {
        "bytes": [inputs.repeated("llama", size * MB, "inductor") for size in (100, 1000)],
        "compiles of one function": [inputs.one_function(count) for count in (400, 4000)],
        "ranks": [inputs.ranks(count, small) for count in (100, 1000)],
    }
    for name, paths in pairs.items():
        (few, little), (many, much) = map(report, paths)
        yield f"ten times the {name}", f"{many / few:.1f}× the time, {much / little:.1f}× the memory"


def cores():
    folder = inputs.ranks(16, inputs.repeated("llama", 100 * MB, "inductor"))
    rounds = [[report(folder, cores=count, repeats=1)[0] for count in (1, 2)] for _ in range(7)]
    one, two = map(min, zip(*rounds, strict=True))
    yield "16 ranks of 100 MB on two cores", f"{one / two:.2f}× as fast as on one ({two:.2f} s)"
